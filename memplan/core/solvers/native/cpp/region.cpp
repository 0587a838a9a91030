#include "region.hpp"

#include <tuple>

#include "profile.hpp"

namespace memplan {

Region::Region(const Instance& instance, const Plan& plan, int first, int last, Effort& effort)
    : from(first), to(last), instance_(instance) {
  const std::vector<int> present = instance.during(from, to, effort);
  members.reserve(present.size());
  for (int index : present) {
    const Buffer& buffer = instance.buffers[index];
    const bool movable = buffer.pin == kNone && from <= buffer.from && buffer.to <= to;
    const bool slides = movable && instance.rects[index].size() == 1;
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
  Profile floor(to - from);
  int bank = 0;
  for (Member& member : members) {
    if (std::exchange(bank, member.bank) != member.bank) floor.set(0, to - from, 0);
    const Rect& rect = member.rect;
    const Bytes least = std::max<Bytes>(floor.highest(rect.from, rect.to) - rect.offset, 0);
    if (least >= kBeyond - member.end) return false;
    if (member.slides) member.offset = round_up(least, member.step);
    else if (member.offset < least) return false;
    floor.set(rect.from, rect.to, member.offset + rect.top());
  }
  return true;
}

void Region::find_highest(const Capacities& capacities, Effort& effort) {
  effort.spend(50 * std::int64_t{count(members)} + 2 * (to - from));
  Profile depth(to - from);  // below kBeyond
  int bank = kNone;
  for (auto member = members.rbegin(); member != members.rend(); ++member) {
    if (std::exchange(bank, member->bank) != member->bank) depth.set(0, to - from, 0);
    const Rect& rect = member->rect;
    const Bytes most = std::min(capacities[bank] - member->end,
                                kBeyond - depth.highest(rect.from, rect.to) - rect.top());
    member->highest =
        member->slides ? round_down(std::max<Bytes>(most, 0), member->step) : member->offset;
    depth.set(rect.from, rect.to, kBeyond - member->highest - rect.offset);
  }
}

Capacities Region::peaks() const {
  Capacities highest(instance_.banks());
  for (const Member& member : members)
    highest[member.bank] = std::max(highest[member.bank], member.offset + member.end);
  return highest;
}

}  // namespace memplan
