#include "stacks.hpp"

#include <tuple>

namespace memplan {

bool Stacks::suits(const Instance& instance) {
  std::int64_t cells = std::int64_t{instance.banks()} * instance.sections;
  for (const Rect& rect : instance.rects.values()) cells += rect.to - rect.from;
  return cells <= 4'000'000;
}

Stacks::Stacks(const Instance& instance, Capacities capacities, const Plan& plan, Effort& effort)
    : instance_(instance),
      capacities_(std::move(capacities)),
      banks_(instance.size(), kNone),
      starts_(instance.sections + 2),
      loads_(std::size_t(instance.banks()) * instance.sections),
      uppers_(instance.rules.pairs()) {
  int cells = 0;
  auto add_node = [&](const Rect& rect, int buffer, bool slides) {
    nodes_.push_back({0, kBeyond, 0, 0, rect.offset, rect.top(), 1, 0, rect.from, rect.to,
                      cells - rect.from, buffer, slides, false,
                      buffer != kNone && instance.rules.concern(buffer)});
    cells += rect.to - rect.from;
  };
  for (int buffer = 0; buffer < instance.size(); ++buffer) {
    first_nodes_.push_back(count(nodes_));
    const auto rects = instance.rects[buffer];
    for (const Rect& rect : rects) add_node(rect, buffer, instance.slides(buffer));
  }
  first_nodes_.push_back(count(nodes_));
  std::vector<int> by_address = indices(count(nodes_));
  by_start_.resize(nodes_.size());
  for (const Node& node : nodes_) ++starts_[node.from + 1];
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  std::vector<int> slots = starts_;
  for (int node : by_address) by_start_[slots[nodes_[node].from]++] = node;

  below_.resize(cells);
  for (int bank = 0; bank < instance.banks(); ++bank) {
    add_node({0, instance.sections, 0, 0}, kNone, false);
    below_.resize(cells, roof(bank));
  }
  above_ = below_;

  auto address = [&](int node) {
    return std::pair(plan.offset[nodes_[node].buffer] + nodes_[node].bottom, node);
  };
  std::sort(by_address.begin(), by_address.end(),
            [&](int a, int b) { return address(a) < address(b); });
  std::vector<int> linked;
  for (int node : by_address) {
    const int buffer = nodes_[node].buffer, bank = static_cast<int>(plan.bank[buffer]);
    if (instance.excess(plan, buffer, capacities_) > 0) continue;
    banks_[buffer] = bank;
    link(node, bank, plan.offset[buffer], effort);
    linked.push_back(node);
    commit();
  }
  for (int node : linked) order_links(nodes_[node].buffer, nodes_[node].low);
  for (int node : linked) update_low(node);
  for (auto node = linked.rbegin(); node != linked.rend(); ++node) update_high(*node);
  commit();
  effort.spend(300 * std::int64_t{count(nodes_)} + 6 * std::int64_t{cells});
}

bool Stacks::may_fit(int buffer, int bank) const {
  const Bytes* load = loads_.data() + std::size_t(bank) * instance_.sections;
  for (const Rect& rect : instance_.rects[buffer])
    for (int s = rect.from; s < rect.to; ++s)
      if (load[s] + rect.size - instance_.most_padding > capacities_[bank]) return false;
  return true;
}

// Others slide aside only for a buffer in one piece: they could not lie on both sides of two.
Stacks::Bar Stacks::bar(const Node& other, const Node& own, bool whole) const {
  const Bytes bottom = whole ? other.high_bottom : other.low + other.bottom;
  return {bottom - own.top, other.low_top - own.bottom, other.buffer};
}

// A link that leaves the buffer all of this bank gives a bar without a buffer.
Stacks::Bar Stacks::bar(const Link& link, int bank) const {
  const int its_bank = banks_[link.other];
  if (its_bank == kNone) return {0, 0, kNone};
  if (!(link.leaves(BankMask{1} << its_bank) >> bank & 1)) return {-1, kBeyond, link.other};
  if (link.kind != Link::kApart || its_bank != bank) return {0, 0, kNone};
  const Node& other = nodes_[first_nodes_[link.other]];
  return {other.high + link.low, other.low + link.high, link.other};
}

void Stacks::order_links(int buffer, Bytes offset) {
  for (const Link& link : instance_.rules.links(buffer))
    if (stacked(buffer, link))
      set(uppers_[link.pair], offset >= this->offset(link.other) + link.high ? buffer : link.other);
}

void Stacks::enqueue_linked(int buffer, int bank, bool over) {
  for (const Link& link : instance_.rules.links(buffer))
    if (link.kind == Link::kApart && banks_[link.other] == bank &&
        (uppers_[link.pair] == link.other) == over)
      enqueue(first_nodes_[link.other]);
}

void Stacks::find_bars(int buffer, int bank, std::vector<Bar>& bars, Effort& effort) const {
  bars.clear();
  const int first = first_nodes_[buffer], last = first_nodes_[buffer + 1];
  for (int node = first; node < last; ++node) {
    const Node& own = nodes_[node];
    for (int other = roof(bank); (other = below_[nodes_[other].cells + own.from]) != roof(bank);)
      bars.push_back(bar(nodes_[other], own, last - first == 1));
    for (int i = starts_[own.from + 1]; i < starts_[own.to]; ++i)
      if (const Node& other = nodes_[by_start_[i]]; banks_[other.buffer] == bank)
        bars.push_back(bar(other, own, last - first == 1));
    effort.spend(3 * (starts_[own.to] - starts_[own.from]));
  }
  for (const Link& link : instance_.rules.links(buffer))
    if (const Bar each = bar(link, bank); each.buffer != kNone) bars.push_back(each);
  effort.spend(20 + 6 * count(bars));
}

bool Stacks::bars(int other, int buffer, int bank, Bytes offset) const {
  for (const Link& link : instance_.rules.links(buffer))
    if (link.other == other && bar(link, bank).covers(offset)) return true;
  if (banks_[other] != bank) return false;
  const int first = first_nodes_[buffer], last = first_nodes_[buffer + 1];
  for (int node = first; node < last; ++node)
    for (int each = first_nodes_[other]; each < first_nodes_[other + 1]; ++each) {
      const Node &own = nodes_[node], &its = nodes_[each];
      if (own.from < its.to && its.from < own.to && bar(its, own, last - first == 1).covers(offset))
        return true;
    }
  return false;
}

void Stacks::link(int node, int bank, Bytes offset, Effort& effort) {
  Node& own = nodes_[node];
  set(own.step, instance_.alignment(own.buffer, bank));
  set(own.last, capacities_[bank] - instance_.buffers[own.buffer].size);
  set(own.low, offset), set(own.low_top, offset + own.top);
  set(own.high, offset), set(own.high_bottom, offset + own.bottom);
  Bytes* load = loads_.data() + std::size_t(bank) * instance_.sections;
  int steps = 0;
  for (int s = own.from; s < own.to; ++s) {
    int over = roof(bank), under = below(over, s);
    for (; nodes_[under].low_top > offset + own.bottom; ++steps)
      over = under, under = below(under, s);
    set(below(node, s), under), set(above(node, s), over);
    set(above(under, s), node), set(below(over, s), node);
    set(load[s], load[s] + own.top - own.bottom);
  }
  effort.spend(30 + 15 * (own.to - own.from) + 4 * steps);
}

void Stacks::insert(int buffer, int bank, Bytes offset, Effort& effort) {
  set(banks_[buffer], bank);
  const int first = first_nodes_[buffer], last = first_nodes_[buffer + 1];
  for (int node = first; node < last; ++node) link(node, bank, offset, effort);
  order_links(buffer, offset);
  enqueue_linked(buffer, bank, true);
  for (int node = first; node < last; ++node) {
    update_low(node);
    for (int s = nodes_[node].from; s < nodes_[node].to; ++s) enqueue(above(node, s));
  }
  settle_lows(effort);
  enqueue_linked(buffer, bank, false);
  for (int node = first; node < last; ++node) {
    update_high(node);
    for (int s = nodes_[node].from; s < nodes_[node].to; ++s) enqueue(below(node, s));
  }
  settle_highs(effort);
}

void Stacks::remove(int buffer, Effort& effort) {
  const int bank = banks_[buffer];
  Bytes* load = loads_.data() + std::size_t(bank) * instance_.sections;
  set(banks_[buffer], int{kNone});
  enqueue_linked(buffer, bank, true);
  const int first = first_nodes_[buffer], last = first_nodes_[buffer + 1];
  for (int node = first; node < last; ++node) {
    const Node& own = nodes_[node];
    for (int s = own.from; s < own.to; ++s) {
      const int under = below(node, s), over = above(node, s);
      set(above(under, s), over), set(below(over, s), under);
      set(load[s], load[s] - (own.top - own.bottom));
      enqueue(over);
    }
    effort.spend(30 + 15 * (own.to - own.from));
  }
  settle_lows(effort);
  enqueue_linked(buffer, bank, false);
  for (int node = first; node < last; ++node)
    for (int s = nodes_[node].from; s < nodes_[node].to; ++s) enqueue(below(node, s));
  settle_highs(effort);
}

void Stacks::enqueue(int node) {
  if (nodes_[node].slides && !std::exchange(nodes_[node].queued, true)) queue_.push_back(node);
}

bool Stacks::update_low(int node) {
  Node& own = nodes_[node];
  if (!own.slides) return false;
  Bytes floor = own.bottom;
  for (int s = own.from; s < own.to; ++s) floor = std::max(floor, nodes_[below(node, s)].low_top);
  Bytes low = round_up(floor - own.bottom, own.step);
  if (own.ruled) {
    for (const Link& link : instance_.rules.links(own.buffer))
      if (stacked(own.buffer, link) && uppers_[link.pair] == own.buffer)
        low = std::max(low, offset(link.other) + link.high);
    low = instance_.rules.round_up(own.buffer, low, own.step);
  }
  if (low == own.low) return false;
  set(own.low, low), set(own.low_top, low + own.top);
  return true;
}

bool Stacks::update_high(int node) {
  Node& own = nodes_[node];
  if (!own.slides) return false;
  Bytes ceiling = own.last + own.top;
  for (int s = own.from; s < own.to; ++s)
    ceiling = std::min(ceiling, nodes_[above(node, s)].high_bottom);
  Bytes high = round_down(ceiling - own.top, own.step);
  if (own.ruled) {
    for (const Link& link : instance_.rules.links(own.buffer))
      if (stacked(own.buffer, link) && uppers_[link.pair] == link.other)
        high = std::min(high, nodes_[first_nodes_[link.other]].high + link.low);
    high = instance_.rules.round_down(own.buffer, high, own.step);
  }
  if (high == own.high) return false;
  set(own.high, high), set(own.high_bottom, high + own.bottom);
  return true;
}

void Stacks::settle_lows(Effort& effort) {
  for (int next = 0; next < count(queue_); ++next) {
    const int node = queue_[next];
    Node& own = nodes_[node];
    own.queued = false;
    const Bytes before = own.low_top;
    effort.spend(15 + 2 * (own.to - own.from));
    if (!update_low(node)) continue;
    if (own.ruled) enqueue_linked(own.buffer, banks_[own.buffer], true);
    const Bytes reach = std::max(before, own.low_top);
    for (int s = own.from; s < own.to;) {
      const int over = above(node, s);
      const Node& its = nodes_[over];
      if (reach > its.low + its.bottom - its.step || its.ruled) enqueue(over);
      while (++s < own.to && above(node, s) == over) continue;
    }
    effort.spend(25 + 2 * (own.to - own.from));
  }
  queue_.clear();
}

void Stacks::settle_highs(Effort& effort) {
  for (int next = 0; next < count(queue_); ++next) {
    const int node = queue_[next];
    Node& own = nodes_[node];
    own.queued = false;
    const Bytes before = own.high_bottom;
    effort.spend(15 + 2 * (own.to - own.from));
    if (!update_high(node)) continue;
    if (own.ruled) enqueue_linked(own.buffer, banks_[own.buffer], false);
    const Bytes reach = std::min(before, own.high_bottom);
    for (int s = own.from; s < own.to;) {
      const int under = below(node, s);
      const Node& its = nodes_[under];
      if (reach - its.step < its.high + its.top || its.ruled) enqueue(under);
      while (++s < own.to && below(node, s) == under) continue;
    }
    effort.spend(25 + 2 * (own.to - own.from));
  }
  queue_.clear();
}

void Stacks::revert(Effort& effort) {
  effort.spend(2 * (count(old_links_) + count(old_bytes_)));
  for (auto old = old_links_.rbegin(); old != old_links_.rend(); ++old) *old->first = old->second;
  for (auto old = old_bytes_.rbegin(); old != old_bytes_.rend(); ++old) *old->first = old->second;
  commit();
}

}  // namespace memplan
