#include "bank_search.hpp"

namespace memplan {
namespace {

constexpr int kMostRemembered = 500'000;

// `b` is not negative.
Bytes capped_sum(Bytes a, Bytes b) { return b >= kBeyond || a >= kBeyond - b ? kBeyond : a + b; }

}  // namespace

bool BankSearch::suits(const Instance& instance) {
  std::int64_t cells = 0;
  for (const Buffer& buffer : instance.buffers) cells += buffer.to - buffer.from;
  return cells <= std::int64_t{64} * instance.sections;
}

BankSearch::BankSearch(const BankPrices& prices, unsigned pruning)
    : prices_(prices),
      instance_(prices.instance()),
      pruning_(pruning),
      order_(instance_.components.values()),
      depths_(instance_.size()),
      banks_(instance_.size()),
      loads_(instance_.banks()),
      base_(prices.bound()),
      bound_(base_) {
  for (int depth = 0; depth < count(order_); ++depth) depths_[order_[depth]] = depth;
  for (int bank = 0; bank < instance_.banks(); ++bank)
    if (prices.scarce(bank)) loads_[bank].resize(instance_.sections);
}

int BankSearch::section_at(int depth) const {
  return depth < count(order_) ? instance_.buffers[order_[depth]].from : instance_.sections;
}

bool BankSearch::next(Bytes most, Effort& effort) {
  limit_ = std::min(limit_, most);
  while (bound_ <= most && !effort.spent()) {
    effort.spend(40);
    if (frames_.empty()) {
      if (std::exchange(begun_, !begun_)) end_round(), limit_ = std::min(limit_, most);
      else if (descend(0, effort)) return true;
      continue;
    }
    Frame& frame = frames_.back();
    const int depth = count(frames_) - 1, buffer = order_[depth];
    if (!frame.untried) {
      const Bytes total = capped_sum(frame.spent, frame.rest);
      if (pruning_ & kMemory && count(memory_) < kMostRemembered) memory_[key()] = frame.rest;
      effort.spend(250 + 3 * count(frame.live));
      frames_.pop_back();
      report(total);
      continue;
    }
    int bank = kNone;
    Bytes cost = kBeyond;
    for (int each = 0; each < instance_.banks(); ++each)
      if (frame.untried >> each & 1 && prices_.regret(buffer, each) < cost)
        bank = each, cost = prices_.regret(buffer, each);
    frame.untried &= ~(BankMask{1} << bank);
    banks_[buffer] = bank;
    add_load(buffer, +1);
    if (overfills(buffer)) {
      report(kBeyond);
      continue;
    }
    for (int each = 0; each < instance_.banks(); ++each)
      for (int s = section_at(depth); prices_.scarce(each) && s < section_at(depth + 1); ++s)
        cost = capped_sum(cost, prices_.waste(each, s, loads_[each][s]));
    effort.spend(30 * instance_.banks() + 3 * (instance_.buffers[buffer].to - section_at(depth)));
    if (descend(capped_sum(frame.spent, cost), effort)) return true;
  }
  return false;
}

// Opens the next buffer's frame, unless this choice is whole or too dear. True if it is to be
// listed.
bool BankSearch::descend(Bytes spent, Effort& effort) {
  const int depth = count(frames_);
  auto too_dear = [&](Bytes total) {
    if (capped_sum(base_, total) <= limit_) return false;
    beyond_ = std::min(beyond_, capped_sum(base_, total));
    report(total);
    return true;
  };
  if ((pruning_ & kPrices || depth == count(order_)) && too_dear(spent)) return false;
  if (depth == count(order_)) {
    report(spent);
    if (listing_) return base_ + spent == bound_;
    beyond_ = std::min(beyond_, base_ + spent), limit_ = base_ + spent - 1;
    return false;
  }
  Frame frame{spent, kBeyond, 0, {}};
  if (depth > 0) {
    auto keep = [&](int buffer) {
      bool live = instance_.buffers[buffer].to > section_at(depth);
      for (const Link& link : instance_.rules.links(buffer))
        live |= link.kind != Link::kApart && depths_[link.other] >= depth;
      if (live) frame.live.push_back(buffer);
    };
    for (int buffer : frames_.back().live) keep(buffer);
    keep(order_[depth - 1]);
  }
  for (int bank = 0; bank < instance_.banks(); ++bank)
    if (prices_.suits(order_[depth], bank)) frame.untried |= BankMask{1} << bank;
  for (const Link& link : instance_.rules.links(order_[depth]))
    if (depths_[link.other] < depth)
      frame.untried &= link.leaves(BankMask{1} << banks_[link.other]);
  effort.spend(300 + 10 * count(frame.live));
  frames_.push_back(std::move(frame));
  if (const auto known = memory_.find(key()); known != memory_.end()) {
    frame = std::move(frames_.back());
    frames_.pop_back();
    if (!too_dear(capped_sum(spent, known->second))) frames_.push_back(std::move(frame));
  }
  return false;
}

// Takes back the last choice, under which the whole costs at least `total`.
void BankSearch::report(Bytes total) {
  if (frames_.empty()) return;
  Frame& frame = frames_.back();
  if (total < kBeyond) frame.rest = std::min(frame.rest, total - frame.spent);
  add_load(order_[count(frames_) - 1], -1);
}

void BankSearch::end_round() {
  limit_ = bound_ = std::max(bound_, std::exchange(beyond_, kBeyond));
  listing_ = true;
}

bool BankSearch::overfills(int buffer) const {
  const int bank = static_cast<int>(banks_[buffer]);
  const Buffer& own = instance_.buffers[buffer];
  for (int s = own.from; prices_.scarce(bank) && s < own.to; ++s)
    if (loads_[bank][s] > prices_.room(bank)) return true;
  return false;
}

void BankSearch::add_load(int buffer, Bytes sign) {
  if (!prices_.scarce(int(banks_[buffer]))) return;
  for (const Rect& rect : instance_.rects[buffer])
    for (int s = rect.from; s < rect.to; ++s) loads_[banks_[buffer]][s] += sign * rect.size;
}

std::string BankSearch::key() const {
  std::string text = std::to_string(frames_.size()) + ':';
  for (int buffer : frames_.back().live)
    text += prices_.scarce(int(banks_[buffer])) || instance_.rules.concern(buffer)
                ? static_cast<char>(banks_[buffer])
                : '~';
  return text;
}

}  // namespace memplan
