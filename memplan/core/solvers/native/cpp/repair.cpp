#include "repair.hpp"

namespace memplan {
namespace {

using Member = Region::Member;

constexpr double kFewestMoved = 8, kMostMoved = 180;
constexpr double kLeastMargin = 3, kUsualMargin = 60;  // sections beside the highest buffer
constexpr std::int64_t kTicksPerMoved = 8000;
constexpr int kMostObstaclesPerMoved = 30;  // with more, buffers stay in the band they came from

bool within(const Capacities& peaks, const Capacities& limits) {
  return std::equal(peaks.begin(), peaks.end(), limits.begin(), std::less_equal<>());
}

// Bars the bytes [low, high) of a bank, and the rest of any unit that they touch.
void bar(Scope& scope, const AddressSpace& space, Bytes unit, int bank, int from, int to, Bytes low,
         Bytes high) {
  high = round_up(std::min(high, space.capacity(bank)), unit);
  if (low >= high || from >= to) return;
  const Bytes first = space.address(bank, low);
  const Rect rect{from, to, first, space.address(bank, high) - first};
  // Long buffers come in thick stacks, which the search may as well take as one.
  if (!scope.obstacles.empty()) {
    auto& [last, its_bank] = scope.obstacles.back();
    if (its_bank == bank && last.from == from && last.to == to && last.offset <= first &&
        first <= last.top()) {
      last.size = std::max(last.top(), rect.top()) - last.offset;
      return;
    }
  }
  scope.obstacles.push_back({rect, bank});
}

}  // namespace

void Repair::run(Plan& plan, const Capacities& capacities, Effort& effort) {
  overflowing_ = {};
  for (int buffer = 0; buffer < instance_.size(); ++buffer) {
    if (instance_.excess(plan, buffer, capacities) <= 0) continue;
    const Buffer& own = instance_.buffers[buffer];
    if (own.pin != kNone) return;
    if (own.from < own.to) {
      overflowing_.emplace(instance_.excess(plan, buffer, capacities), buffer);
      continue;
    }
    const int bank = instance_.rules.concern(buffer) ? int(plan.bank[buffer])
                                                     : own.first_bank_with_room(capacities);
    if (own.size > capacities[bank]) return;
    plan.bank[buffer] = bank, plan.offset[buffer] = 0;
  }
  effort.spend(8 * std::int64_t{instance_.size()});

  while (!overflowing_.empty() && !effort.spent()) {
    const auto [excess, buffer] = overflowing_.top();
    if (instance_.excess(plan, buffer, capacities) != excess) {
      overflowing_.pop();
      continue;
    }
    const bool repacked = step(plan, capacities, buffer, effort);
    const bool gained = instance_.excess(plan, buffer, capacities) < excess;
    boldness_ = std::clamp(boldness_ * (repacked ? 2 : 0.6), 1e-6, 10.0);
    reach_ = std::clamp(reach_ * (gained ? 0.7 : 1.04), 1.0, 1e6);
  }
}

bool Repair::step(Plan& plan, const Capacities& capacities, int buffer, Effort& effort) {
  const int bank = static_cast<int>(plan.bank[buffer]);
  const Bytes excess = instance_.excess(plan, buffer, capacities);
  Region region = region_around(plan, buffer, effort);
  const Capacities before = region.peaks();
  if (!region.sink(effort) || !within(region.peaks(), before)) return false;
  keep(region, plan, capacities);
  if (instance_.excess(plan, buffer, capacities) < excess) return true;

  Capacities allowed = region.peaks();
  for (int each = 0; each < instance_.banks(); ++each)
    allowed[each] = std::max(allowed[each], capacities[each]);
  Capacities limits = allowed;
  const double share = std::min(1.0, boldness_ * random_.scale(0.1, 1));
  limits[bank] = capacities[bank] + std::max<Bytes>(0, excess - 1 - Bytes(excess * share));
  region.find_highest(limits, effort);
  const Focus focus = choose_focus(region, limits, bank, buffer);
  // Now and then a step asks for no gain, and only shakes the plan.
  if (random_.below(20) == 0) region.find_highest(limits = allowed, effort);
  const bool repacked =
      repack(region, plan, limits, focus, nearest(region, focus, limits, effort), effort) &&
      region.sink(effort) && within(region.peaks(), allowed);
  if (repacked) keep(region, plan, capacities);
  return repacked;
}

Region Repair::region_around(const Plan& plan, int buffer, Effort& effort) {
  const Buffer& own = instance_.buffers[buffer];
  auto margin = [&] {
    return static_cast<int>(random_.scale(kLeastMargin, kUsualMargin * reach_));
  };
  const int from = std::max(0, own.from - margin());
  return Region(instance_, plan, from, std::min(instance_.sections, own.to + margin()), effort);
}

Repair::Focus Repair::choose_focus(const Region& region, const Capacities& limits, int bank,
                                   int buffer) {
  const Member* chosen = nullptr;
  const bool at_top = random_.below(5) == 0;
  int causes = 0;
  for (const Member& member : region.members) {
    const bool cause = !at_top && member.bank == bank && member.highest < member.offset;
    if ((cause || member.buffer == buffer) && random_.below(++causes) == 0) chosen = &member;
  }
  Focus focus{chosen->rect.from + random_.below(chosen->rect.to - chosen->rect.from), {}};
  for (Bytes limit : limits)
    focus.heights.push_back(static_cast<Bytes>(limit * random_.fraction()));
  focus.heights[bank] = chosen->offset + chosen->rect.offset;
  return focus;
}

// Each step draws its own shape: flat or tall, and with or without the long buffers.
std::vector<int> Repair::nearest(const Region& region, const Focus& focus, const Capacities& limits,
                                 Effort& effort) {
  const bool column = random_.below(4) == 0;
  const double aspect = (column ? 1e9 : random_.scale(0.005, 10)) / (region.to - region.from);
  const double far_end_share = column || random_.fraction() < 0.7 ? random_.fraction() : 0;
  std::vector<std::pair<double, int>> distances;
  for (const Member& member : region.members) {
    if (!member.movable) continue;
    const Rect& rect = member.rect;
    const Bytes height = focus.heights[member.bank] - member.offset;
    const Bytes rise = std::max<Bytes>({0, rect.offset - height, height - rect.top()});
    const int near_end = std::max({0, rect.from - focus.section, focus.section + 1 - rect.to});
    const int far_end = std::max(focus.section - rect.from, rect.to - 1 - focus.section);
    const bool at_focus = rise == 0 && near_end == 0;
    const double time = at_focus ? 0 : near_end + far_end_share * (far_end - near_end);
    const double distance = std::max(time * aspect, rise / (limits[member.bank] + 1.0));
    distances.emplace_back(distance * (1 + random_.fraction() / 2), member.buffer);
  }
  effort.spend(30 * std::int64_t{count(region.members)});
  const double most = kMostMoved * std::min(3.0, 1 + rough_log2(reach_) / 4);
  const int wanted = std::min(count(distances), int(random_.scale(kFewestMoved, most)));
  std::nth_element(distances.begin(), distances.begin() + wanted, distances.end());
  std::vector<int> buffers;
  for (int i = 0; i < wanted; ++i) buffers.push_back(distances[i].second);
  std::sort(buffers.begin(), buffers.end());
  buffers.erase(std::unique(buffers.begin(), buffers.end()), buffers.end());
  return buffers;
}

// Slides the buffers over the focus up, and makes obstacles of all that do not move.
Scope Repair::clear_room(Region& region, const AddressSpace& space, const Capacities& limits,
                         const Focus& focus, const std::vector<int>& moving) const {
  auto moves = [&](const Member& member) {
    return std::binary_search(moving.begin(), moving.end(), member.buffer);
  };
  int from = region.to - region.from, to = 0;
  std::vector<Bytes> low(limits), high(limits.size());
  std::vector<const Member*> staying;
  for (Member& member : region.members) {
    if (!moves(member)) {
      if (member.offset + member.rect.offset > focus.heights[member.bank])
        member.offset = member.highest;
      staying.push_back(&member);
      continue;
    }
    from = std::min(from, member.rect.from), to = std::max(to, member.rect.to);
    const auto [lowest, highest] = std::minmax(member.offset, member.highest);
    low[member.bank] = std::min(low[member.bank], lowest);
    high[member.bank] = std::max(high[member.bank], highest + member.end);
  }
  auto meets = [&](const Member* each) { return each->rect.from < to && from < each->rect.to; };
  if (std::count_if(staying.begin(), staying.end(), meets) < kMostObstaclesPerMoved * count(moving))
    std::fill(low.begin(), low.end(), 0), high = limits;

  Scope scope{moving, {}, region.from + from, region.from + to, [&region](int buffer) {
                return region.location(buffer);
              }};
  for (int bank = 0; bank < instance_.banks(); ++bank) {
    low[bank] = round_down(std::min(low[bank], high[bank]), instance_.unit);
    high[bank] = round_up(high[bank], instance_.unit);
    bar(scope, space, instance_.unit, bank, 0, to - from, 0, low[bank]);
    bar(scope, space, instance_.unit, bank, 0, to - from, high[bank], limits[bank]);
  }
  for (const Member* member : staying)
    bar(scope, space, instance_.unit, member->bank, std::max(member->rect.from, from) - from,
        std::min(member->rect.to, to) - from,
        std::max(low[member->bank], member->offset + member->rect.offset),
        std::min(high[member->bank], member->offset + member->rect.top()));
  return scope;
}

// On success, the region holds the new places in their order, but is yet to sink.
bool Repair::repack(Region& region, const Plan& plan, const Capacities& limits, const Focus& focus,
                    const std::vector<int>& moving, Effort& effort) {
  const AddressSpace space(instance_, limits);
  if (moving.empty() || !space.usable()) return false;
  Scope scope = clear_room(region, space, limits, focus, moving);
  effort.spend(40 * std::int64_t{count(region.members)});
  Tactics tactics;
  tactics.seed = random_.next();
  tactics.glue = random_.fraction() < 0.8;
  tactics.guide = random_.below(2) ? &plan : nullptr;
  tactics.banks = tactics.glue > 0 ? &plan : nullptr;
  const std::int64_t patience = count(moving) * (kTicksPerMoved + 20 * count(scope.obstacles));
  Attempt attempt(instance_, space, std::move(scope), tactics, effort);
  if (effort.lend(patience, [&] { return attempt.run(effort); }) != Verdict::fits) return false;

  attempt.write(repacked_);
  for (Member& member : region.members)
    if (std::binary_search(moving.begin(), moving.end(), member.buffer))
      region.move(member, int(repacked_.bank[member.buffer]), repacked_.offset[member.buffer]);
  return true;
}

void Repair::keep(const Region& region, Plan& plan, const Capacities& capacities) {
  for (const Member& member : region.members) {
    const int buffer = member.buffer;
    if (plan.bank[buffer] == member.bank && plan.offset[buffer] == member.offset) continue;
    plan.bank[buffer] = member.bank, plan.offset[buffer] = member.offset;
    if (const Bytes excess = instance_.excess(plan, buffer, capacities); excess > 0)
      overflowing_.emplace(excess, buffer);
  }
}

}  // namespace memplan
