#include "repair.hpp"

#include <cstdlib>
#include <tuple>
namespace memplan {
double P(const char* name, double fallback) { const char* v = getenv(name); return v ? atof(v) : fallback; }
namespace {

using Member = Region::Member;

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
    const int bank = own.first_bank_with_room(capacities);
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
    const int bank = static_cast<int>(plan.bank[buffer]);
    Region region = region_around(plan, buffer, effort);
    const Capacities before = region.peaks();
    if (!region.sink(effort) || !within(region.peaks(), before)) continue;
    keep(region, plan, capacities);
    if (instance_.excess(plan, buffer, capacities) < excess) continue;

    Capacities allowed = region.peaks();
    for (int each = 0; each < instance_.banks(); ++each)
      allowed[each] = std::max(allowed[each], capacities[each]);
    Capacities limits = allowed;
    static const double flat = P("FLAT", 0.2), up = P("UP", 2), down = P("DOWN", 0.9), grow=P("GROW",1.02), shrink=P("SHRINK",0.7);
    const bool sideways = random_.fraction() < flat;
    const Bytes gain = std::min(excess, 1 + static_cast<Bytes>(excess * boldness_ * random_.scale(0.1, 1)));
    limits[bank] = capacities[bank] + excess - gain;
    region.find_highest(limits, effort);
    const Focus focus = choose_focus(region, limits, bank, buffer);
    if (sideways) region.find_highest(limits = allowed, effort);
    std::vector<int> moving = nearest(region, focus, limits, effort);
    const bool repacked = repack(region, plan, limits, focus, std::move(moving), effort) &&
                          region.sink(effort) && within(region.peaks(), allowed);
    if (repacked) keep(region, plan, capacities);
    if (sideways) continue;
    boldness_ = std::clamp(boldness_ * (repacked ? up : down), 1e-6, 10.0);
    const bool gained = instance_.excess(plan, buffer, capacities) < excess;
    reach_ = std::clamp(reach_ * (gained ? shrink : grow), 1.0, 1e6);
  }
}

Region Repair::region_around(const Plan& plan, int buffer, Effort& effort) {
  const Buffer& own = instance_.buffers[buffer];
  static const double base = P("BASE", 200), lowd = P("LOWD", 4);
  auto margin = [&] { return static_cast<int>(random_.scale(base / lowd, base * reach_)); };
  const int from = std::max(0, own.from - margin());
  return Region(instance_, plan, from, std::min(instance_.sections, own.to + margin()), effort);
}

Repair::Focus Repair::choose_focus(const Region& region, const Capacities& limits, int bank,
                                   int buffer) {
  const Member* chosen = nullptr;
  static const double attop = P("TOP", 0.2);
  const bool at_top = random_.fraction() < attop;
  int causes = 0;
  for (const Member& member : region.members) {
    const bool cause = !at_top && member.bank == bank && member.highest < member.offset;
    if ((cause || member.buffer == buffer) && random_.below(++causes) == 0) chosen = &member;
  }
  Focus focus{chosen->rect.from + random_.below(chosen->rect.to - chosen->rect.from), {}};
  for (Bytes limit : limits) focus.heights.push_back(static_cast<Bytes>(limit * random_.fraction()));
  focus.heights[bank] = chosen->offset + chosen->rect.offset;
  return focus;
}

std::vector<int> Repair::nearest(const Region& region, const Focus& focus, const Capacities& limits,
                                 Effort& effort) {
  static const double kmin = P("KMIN", 8), kmax = P("KMAX", 60), asp = P("ASP", 30), asp2 = P("ASP2", 30), col = P("COL", 0), ext = P("EXT", 0.5);
  const bool column = random_.fraction() < col;
  const double aspect = (column ? 1e9 : random_.scale(1 / asp, asp2)) / (region.to - region.from);
  const double far_end_share = column || random_.fraction() < ext ? random_.fraction() : 0;
  std::vector<std::pair<double, int>> distances;
  for (const Member& member : region.members) {
    if (!member.movable) continue;
    const Rect& rect = member.rect;
    const Bytes height = focus.heights[member.bank] - member.offset;
    const double rise = static_cast<double>(std::max<Bytes>({0, rect.offset - height, height - rect.top()}));
    const int near_end = std::max({0, rect.from - focus.section, focus.section + 1 - rect.to});
    const int far_end = std::max(focus.section - rect.from, rect.to - 1 - focus.section);
    const double time = near_end + (rise > 0 || near_end > 0 ? far_end_share * (far_end - near_end) : 0);
    const double distance = std::max(time * aspect, rise / (limits[member.bank] + 1));
    distances.emplace_back(distance * (1 + random_.fraction() / 2), member.buffer);
  }
  effort.spend(30 * std::int64_t{count(region.members)});
  const int wanted = std::min(count(distances), static_cast<int>(random_.scale(kmin, kmax * std::min(4.0, 1 + rough_log2(reach_) / 4))));
  std::nth_element(distances.begin(), distances.begin() + wanted, distances.end());
  std::vector<int> buffers;
  for (int i = 0; i < wanted; ++i) buffers.push_back(distances[i].second);
  std::sort(buffers.begin(), buffers.end());
  buffers.erase(std::unique(buffers.begin(), buffers.end()), buffers.end());
  return buffers;
}

// On success, the region holds the new places in their order, but is yet to sink.
bool Repair::repack(Region& region, Plan& plan, const Capacities& limits, const Focus& focus,
                    std::vector<int> moving, Effort& effort) {
  const AddressSpace space(instance_, limits);
  if (moving.empty() || !space.usable()) return false;
  int from = region.to - region.from, to = 0;
  std::vector<Bytes> low(limits), high(limits.size());
  std::vector<Member*> moved;
  for (Member& member : region.members) {
    if (!member.movable || !std::binary_search(moving.begin(), moving.end(), member.buffer)) {
      if (member.offset + member.rect.offset > focus.heights[member.bank])
        member.offset = member.highest;
      continue;
    }
    moved.push_back(&member);
    from = std::min(from, member.rect.from), to = std::max(to, member.rect.to);
    const auto [lowest, highest] = std::minmax(member.offset, member.highest);
    low[member.bank] = std::min(low[member.bank], lowest);
    high[member.bank] = std::max(high[member.bank], highest + member.end);
  }
  auto meets = [&](const Member& member) { return member.rect.from < to && from < member.rect.to; };
  static const double whole = P("WHOLE", 5), per = P("PER", 8000);
  if (std::count_if(region.members.begin(), region.members.end(), meets) < whole * count(moving))
    std::fill(low.begin(), low.end(), 0), high = limits;

  Scope scope{moving, {}, region.from + from, region.from + to};
  for (int bank = 0; bank < instance_.banks(); ++bank) {
    low[bank] = round_down(std::min(low[bank], high[bank]), instance_.unit);
    high[bank] = round_up(high[bank], instance_.unit);
    bar(scope, space, instance_.unit, bank, 0, to - from, 0, low[bank]);
    bar(scope, space, instance_.unit, bank, 0, to - from, high[bank], limits[bank]);
  }
  auto next_moved = moved.begin();
  for (const Member& member : region.members) {
    if (next_moved != moved.end() && *next_moved == &member) {
      ++next_moved;
      continue;
    }
    bar(scope, space, instance_.unit, member.bank, std::max(member.rect.from, from) - from,
        std::min(member.rect.to, to) - from,
        std::max(low[member.bank], member.offset + member.rect.offset),
        std::min(high[member.bank], member.offset + member.rect.top()));
  }
  effort.spend(30 * std::int64_t{count(region.members)});

  static const double glue = P("GLUE", 0.5), guide = P("GUIDE", 0.5);
  Tactics tactics;
  tactics.seed = random_.next();
  tactics.glue = random_.fraction() < glue;
  tactics.guide = random_.fraction() < guide ? &plan : nullptr;
  const std::int64_t patience = count(moving) * std::int64_t(per + 20 * count(scope.obstacles));
  Attempt attempt(instance_, space, std::move(scope), tactics, effort);
  if (effort.lend(patience, [&] { return attempt.run(effort); }) != Verdict::fits) return false;

  std::vector<std::pair<std::int64_t, Bytes>> old_places;
  for (int buffer : moving) old_places.emplace_back(plan.bank[buffer], plan.offset[buffer]);
  attempt.write(plan);
  for (Member* member : moved)
    region.move(*member, static_cast<int>(plan.bank[member->buffer]), plan.offset[member->buffer]);
  for (int i = 0; i < count(moving); ++i)
    std::tie(plan.bank[moving[i]], plan.offset[moving[i]]) = old_places[i];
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
