#include "region.hpp"

#include <tuple>

#include "profile.hpp"

namespace memplan {

Region::Region(const Instance& instance, const Plan& plan, int first, int last, Effort& effort)
    : from(first), to(last), instance_(instance), plan_(plan) {
  const std::vector<int> present = instance.during(from, to, effort);
  members.reserve(present.size());
  for (int index : present) {
    const Buffer& buffer = instance.buffers[index];
    const bool movable = buffer.pin == kNone && from <= buffer.from && buffer.to <= to;
    const bool slides = movable && instance.slides(index);
    for (Rect rect : instance.rects[index]) {
      rect.from = std::max(rect.from, from) - from, rect.to = std::min(rect.to, to) - from;
      if (rect.from >= rect.to) continue;
      members.push_back({index, 0, rect, 0, 0, movable, slides, buffer.size, 1});
      move(members.back(), static_cast<int>(plan.bank[index]), plan.offset[index]);
    }
  }
  effort.spend(25 * std::int64_t{count(members)});
}

void Region::move(Member& member, int bank, Bytes offset) const {
  member.bank = bank;
  member.offset = offset;
  member.step = std::max(instance_.alignment(member.buffer, bank), instance_.unit);
}

bool Region::sink(Effort& effort) {
  auto address = [](const Member& m) {
    return std::tuple(m.bank, m.offset + m.rect.offset, m.buffer, m.rect.from);
  };
  std::sort(members.begin(), members.end(),
            [&](auto& a, auto& b) { return address(a) < address(b); });
  effort.spend((60 + 7 * highest_bit(members.size() + 1)) * std::int64_t{count(members)} +
               2 * (to - from));
  const Rules& rules = instance_.rules;
  for (int i = 0; i < count(members) && !rules.empty(); ++i)
    if (rules.concern(members[i].buffer))
      ruled_[members[i].buffer] = &members[i], effort.spend(150);
  Profile floor(to - from);
  int bank = 0;
  for (Member& member : members) {
    if (std::exchange(bank, member.bank) != member.bank) floor.set(0, to - from, 0);
    const Rect& rect = member.rect;
    Bytes least = std::max<Bytes>(floor.highest(rect.from, rect.to) - rect.offset, 0);
    for (const Link& link : rules.links(member.buffer))
      if (const Location other = location(link.other); member.slides && link.kind == Link::kApart &&
                                                       other.bank == bank &&
                                                       other.offset < member.offset)
        least = std::max(least, other.offset + link.high);
    if (least >= kBeyond - member.end) return false;
    if (member.slides) member.offset = rules.round_up(member.buffer, least, member.step);
    else if (member.offset < least) return false;
    floor.set(rect.from, rect.to, member.offset + rect.top());
  }
  return keeps_apart();
}

Location Region::location(int buffer) const {
  const auto found = ruled_.find(buffer);
  if (found == ruled_.end()) return {static_cast<int>(plan_.bank[buffer]), plan_.offset[buffer]};
  return {found->second->bank, found->second->offset};
}

bool Region::keeps_apart() const {
  for (const auto& [buffer, member] : ruled_)
    for (const Link& link : instance_.rules.links(buffer))
      if (const Location other = location(link.other);
          other.bank == member->bank && link.bars(member->offset - other.offset))
        return false;
  return true;
}

void Region::find_highest(const Capacities& capacities, Effort& effort) {
  effort.spend(50 * std::int64_t{count(members)} + 2 * (to - from));
  Profile depth(to - from);  // below kBeyond
  int bank = kNone;
  for (auto member = members.rbegin(); member != members.rend(); ++member) {
    if (std::exchange(bank, member->bank) != member->bank) depth.set(0, to - from, 0);
    const Rect& rect = member->rect;
    Bytes most = std::min(capacities[bank] - member->end,
                          kBeyond - depth.highest(rect.from, rect.to) - rect.top());
    for (const Link& link : instance_.rules.links(member->buffer)) {
      const Location other = location(link.other);
      if (link.kind != Link::kApart || other.bank != bank || other.offset < member->offset)
        continue;
      const auto inside = ruled_.find(link.other);
      most = std::min(most,
                      (inside == ruled_.end() ? other.offset : inside->second->highest) + link.low);
    }
    most = instance_.rules.round_down(member->buffer, std::max<Bytes>(most, 0), member->step);
    member->highest = member->slides ? std::max<Bytes>(most, 0) : member->offset;
    depth.set(rect.from, rect.to, kBeyond - member->highest - rect.offset);
  }
}

Capacities Region::peaks() const {
  Capacities highest(instance_.banks());
  for (const Member& member : members)
    highest[member.bank] = std::max(highest[member.bank], member.offset + member.end);
  return highest;
}

std::optional<Plan> sink(const Instance& instance, Plan plan, Effort& effort) {
  Region region(instance, plan, 0, instance.sections, effort);
  if (!region.members.empty() && !region.sink(effort)) return std::nullopt;
  for (const Region::Member& member : region.members) plan.offset[member.buffer] = member.offset;
  return plan;
}

std::vector<Bytes> highest_offsets(const Instance& instance, const Plan& plan,
                                   const Capacities& capacities, Effort& effort) {
  std::vector<Bytes> offsets = plan.offset;
  Region region(instance, plan, 0, instance.sections, effort);
  if (region.members.empty() || !region.sink(effort)) return offsets;
  region.find_highest(capacities, effort);
  for (const Region::Member& member : region.members) offsets[member.buffer] = member.highest;
  return offsets;
}

}  // namespace memplan
