#include "first_fit.hpp"

#include <map>
#include <tuple>

namespace memplan {
namespace {

Bytes tightest(Occupancy& taken, Bytes last, Bytes alignment, Effort& effort) {
  Bytes best = taken.lowest(0, last, alignment, effort), least_room = kBeyond;
  for (Bytes offset = best; offset <= last && least_room > 0;) {
    const Bytes room = taken.headroom(offset);
    if (room == kBeyond) break;
    if (room < least_room) best = offset, least_room = room;
    offset = taken.lowest(offset + room + 1, last, alignment, effort);
  }
  return best;
}

}  // namespace

Bytes lowest_free(const Instance& instance, Occupancy& taken, int buffer, Location from, Bytes last,
                  const Locations& others, Effort& effort) {
  const Bytes alignment = instance.alignment(buffer, from.bank);
  while (true) {
    const Bytes free = taken.lowest(from.offset, last, alignment, effort);
    if (free > last || !instance.rules.concern(buffer)) return free;
    from.offset = instance.rules.lowest(buffer, {from.bank, free}, alignment, others, effort);
    if (from.offset == free) return free;
  }
}

bool keeps_rules(const Instance& instance, const Plan& plan) {
  for (int buffer = 0; buffer < instance.size() && !instance.rules.empty(); ++buffer) {
    const Bytes offset = plan.offset[buffer];
    if (instance.rules.round_up(buffer, offset, 1, offset) != offset) return false;
    for (const Link& link : instance.rules.links(buffer)) {
      const auto bank = plan.bank[buffer], its_bank = plan.bank[link.other];
      if (!(link.leaves(BankMask{1} << its_bank) >> bank & 1) ||
          (bank == its_bank && link.bars(offset - plan.offset[link.other])))
        return false;
    }
  }
  return true;
}

std::optional<Plan> first_fit(const Instance& instance, const Capacities& capacities,
                              const std::vector<int>& order, Fit fit, const Plan& hints,
                              Effort& effort) {
  Plan plan(instance.size());
  std::vector<Occupancy> taken(instance.banks(), Occupancy(instance.sections));
  std::vector<bool> placed(instance.size());
  const Locations others = [&](int other) {
    return placed[other] ? Location{int(plan.bank[other]), plan.offset[other]} : Location{};
  };
  std::vector<BankMask> choices;  // what the rules between banks still leave each buffer
  if (instance.rules.tie_banks())
    for (const Buffer& buffer : instance.buffers) choices.push_back(buffer.banks);
  auto choose = [&](int index, int bank) {
    plan.bank[index] = bank;
    if (choices.empty() || !instance.rules.concern(index)) return;
    choices[index] = BankMask{1} << bank;
    instance.rules.narrow(index, [&](int other) { return &choices[other]; });
  };
  auto place = [&](int index, int bank, Bytes wanted) {
    const Bytes last = capacities[bank] - instance.buffers[index].size;
    const Bytes alignment = instance.alignment(index, bank);
    if (wanted > last || (!choices.empty() && !(choices[index] >> bank & 1))) return false;
    if (fit.skip_last_bank && bank == instance.banks() - 1) return choose(index, bank), true;
    taken[bank].focus(instance.rects[index], effort);
    const Bytes offset =
        fit.tightest && wanted == kNone && !instance.rules.concern(index)
            ? tightest(taken[bank], last, alignment, effort)
            : lowest_free(instance, taken[bank], index, {bank, std::max<Bytes>(wanted, 0)}, last,
                          others, effort);
    if (offset > last || (wanted != kNone && offset != wanted)) return false;
    taken[bank].add(instance.rects[index], offset, effort);
    choose(index, bank);
    plan.offset[index] = offset;
    placed[index] = true;
    return true;
  };
  for (int index = 0; index < instance.size(); ++index) {
    const Buffer& buffer = instance.buffers[index];
    if (buffer.pin == kNone) continue;
    if (!place(index, buffer.first_bank(), buffer.pin) || effort.spent()) return std::nullopt;
  }
  for (int index = 0; index < count(hints.offset) && !effort.spent(); ++index) {
    const Buffer& buffer = instance.buffers[index];
    const auto bank = hints.bank[index] < 0 ? buffer.first_bank() : hints.bank[index];
    if (!placed[index] && hints.offset[index] >= 0 && bank < instance.banks() &&
        buffer.allows(int(bank)))
      place(index, int(bank), hints.offset[index]);
  }
  for (int index : order) {
    const Buffer& buffer = instance.buffers[index];
    if (placed[index]) continue;
    int bank = 0;
    while (bank < instance.banks() && !(buffer.allows(bank) && place(index, bank, kNone))) ++bank;
    if (bank == instance.banks() || effort.spent()) return std::nullopt;
  }
  return plan;
}

std::optional<std::pair<int, int>> collision(const Instance& instance, const Plan& plan,
                                             const std::vector<int>& buffers) {
  using Address = std::pair<int, Bytes>;
  struct Event {
    int time;  // even for an end and odd for a start, so that ends come first
    int buffer;
    Address low;
    Bytes size;
  };
  std::vector<Event> events;
  for (int index : buffers)
    for (const Rect& rect : instance.rects[index])
      for (int time : {2 * rect.from + 1, 2 * rect.to})
        events.push_back(
            {time, index, {int(plan.bank[index]), plan.offset[index] + rect.offset}, rect.size});
  std::stable_sort(events.begin(), events.end(), [](auto& a, auto& b) { return a.time < b.time; });
  std::map<Address, const Event*> live;  // by the address of the last byte
  for (const Event& event : events) {
    const Address last{event.low.first, event.low.second + event.size - 1};
    if (event.time % 2 == 0) {
      live.erase(last);
      continue;
    }
    auto next = live.lower_bound(event.low);
    if (next != live.end() && next->second->low <= last)
      return std::pair(next->second->buffer, event.buffer);
    live.emplace(last, &event);
  }
  return std::nullopt;
}

std::optional<std::pair<int, int>> colliding_pins(const Instance& instance) {
  Plan plan(instance.size());
  std::vector<int> pinned;
  for (int index = 0; index < instance.size(); ++index) {
    const Buffer& buffer = instance.buffers[index];
    if (buffer.pin == kNone) continue;
    plan.bank[index] = buffer.first_bank(), plan.offset[index] = buffer.pin;
    pinned.push_back(index);
  }
  return collision(instance, plan, pinned);
}

}  // namespace memplan
