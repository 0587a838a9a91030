#include "attempt.hpp"

#include "interlock.hpp"

namespace memplan {

Scope scope_of(const Instance& instance, const AddressSpace& space, const std::vector<int>& buffers,
               int from, int to) {
  auto pins = [&instance](int index) {
    const Buffer& buffer = instance.buffers[index];
    return buffer.pin == kNone ? Location{} : Location{buffer.first_bank(), buffer.pin};
  };
  Scope scope{{}, {}, from, to, pins};
  for (int index : buffers) {
    const Buffer& buffer = instance.buffers[index];
    if (buffer.pin == kNone) scope.moving.push_back(index);
    else
      add_obstacles(instance, space, index, buffer.first_bank(), buffer.pin, from, to,
                    scope.obstacles);
  }
  return scope;
}

Attempt::Attempt(const Instance& instance, const AddressSpace& space, Scope scope,
                 const Tactics& tactics, Effort& effort)
    : instance_(instance),
      space_(space),
      scope_(std::move(scope)),
      pruning_(tactics.pruning),
      random_(tactics.seed),
      chains_(make_chains(instance, scope_.moving, tactics.glue, random_)),
      restricted_(count(chains_) < count(scope_.moving)) {
  for (int item = 0; tactics.guide && item < count(chains_); ++item) {
    const int buffer = chains_[item][0];
    const int bank = static_cast<int>(tactics.guide->bank[buffer]);
    const Bytes offset = tactics.guide->offset[buffer];
    guide_.push_back(offset < space.capacity(bank) ? space.address(bank, offset) : kNone);
  }
  open_.push_back(instance.rules.tie_banks() ? first_choices(tactics.banks) : Choices{});
  begin(effort);
}

Choices Attempt::first_choices(const Plan* kept) {
  Choices choices;
  std::vector<int> linked;
  for (int buffer : scope_.moving)
    if (!instance_.rules.links(buffer).empty())
      choices[buffer] = instance_.buffers[buffer].banks, linked.push_back(buffer);
  for (int buffer : linked) {
    BankMask banks = ~BankMask{0};
    for (const Link& link : instance_.rules.links(buffer))
      if (!choices.count(link.other))
        if (const int bank = scope_.staying(link.other).bank; bank != kNone)
          banks &= link.leaves(BankMask{1} << bank);
    confine(choices, buffer, banks);
  }
  auto undecided = [&](int buffer) {
    const auto found = choices.find(buffer);
    return found != choices.end() && found->second & (found->second - 1);
  };
  for (int left = count(linked); kept && left > 0; --left) {
    const int buffer = std::exchange(linked[random_.below(left)], int{linked[left - 1]});
    for (const Link& link : instance_.rules.links(buffer))
      if (link.kind != Link::kApart && undecided(buffer) && undecided(link.other))
        confine(choices, buffer, BankMask{1} << kept->bank[buffer]), restricted_ = true;
  }
  return choices;
}

void Attempt::confine(Choices& choices, int buffer, BankMask banks) const {
  choices[buffer] &= banks;
  instance_.rules.narrow(buffer, [&](int other) {
    const auto found = choices.find(other);
    return found == choices.end() ? nullptr : &found->second;
  });
}

void Attempt::begin(Effort& effort) {
  search_.reset();
  const bool again = !open_.back().empty();
  packing_ = make_packing(instance_, space_, again ? chains_ : std::move(chains_), scope_,
                          open_.back(), effort);
  verdict_ = Verdict::unknown;
  for (int item = 0; item < packing_.items(); ++item)
    if (packing_.windows[item].empty()) verdict_ = Verdict::impossible;
  if (verdict_ == Verdict::impossible) return;
  if (pruning_ & kSpanning) ground_spanning_items(packing_, effort);
  search_.emplace(packing_, instance_.potentials, pruning_, guide_, random_.next(), effort);
}

Verdict Attempt::run(Effort& effort) {
  while (true) {
    if (verdict_ == Verdict::unknown) verdict_ = search(effort);
    if (verdict_ == Verdict::impossible && count(open_) > 1) open_.pop_back();
    else if (verdict_ != Verdict::fits || !split()) return verdict_;
    begin(effort);
    if (effort.spent()) return Verdict::unknown;
  }
}

Verdict Attempt::search(Effort& effort) {
  if (search_) {
    const Verdict verdict = search_->run(effort);
    if (verdict == Verdict::fits) addresses_ = search_->addresses();
    if (verdict != Verdict::impossible || search_->exact()) return verdict;
    search_.reset();
  }
  return interlock(packing_, addresses_, effort);
}

// Finds a buffer whose bank breaks a rule. It gets only that bank first, and any other later.
bool Attempt::split() {
  if (open_.back().empty()) return false;
  Choices taken;
  for (int item = 0; item < packing_.items(); ++item)
    taken[packing_.chains[item][0]] = BankMask{1} << packing_.bank(item, addresses_[item]);
  for (const Chain& chain : packing_.chains)
    for (const Link& link : instance_.rules.links(chain[0])) {
      const BankMask bank = taken[chain[0]];
      if (!taken.count(link.other) || bank & link.leaves(taken[link.other])) continue;
      open_.push_back(Choices(open_.back()));
      confine(open_.end()[-2], chain[0], ~bank);
      confine(open_.back(), chain[0], bank);
      return true;
    }
  return false;
}

}  // namespace memplan
