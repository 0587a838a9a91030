#include "skyline.hpp"

#include <optional>

#include "first_fit.hpp"

namespace memplan {

// One filling of one bank, around what is there already.
struct Skyline::Layer {
  int bank;
  Bytes ceiling;                    // buffers that would pass it are left out
  std::optional<Occupancy>& taken;  // absent while neither a buffer nor a rule is in the way
  Plan& plan;
  std::vector<Key>& unplaced;  // priorities, by slot
  Profile outline, tops;       // `outline` also covers the valleys that were given up
  SpanIndex::Shelf ready = {};
  SpanIndex::Shelf blocked = {};  // keyed by the offset that clears what is in the way
  std::vector<int> placed = {};
  std::int64_t blockings = 0;
  Locations others = [this](int other) {
    return Location{int(plan.bank[other]), plan.offset[other]};
  };
};

Skyline::Skyline(const Instance& instance, std::uint64_t seed, Effort& effort)
    : instance_(instance),
      index_(instance, effort),
      random_(seed),
      weights_(instance.sections, 1),
      slack_(instance.load(~BankMask{0})),
      excess_(instance.sections) {
  Bytes fullest = 0;
  for (Bytes load : slack_) fullest = std::max(fullest, load);
  for (Bytes& load : slack_) load = fullest - load;
}

std::vector<Skyline::Key> Skyline::priorities(double size_power, Effort& effort) {
  std::vector<double> before(instance_.sections + 1);
  std::partial_sum(weights_.begin(), weights_.end(), before.begin() + 1);
  // Weights alone cannot part a few large buffers that jam each other. Noise can, but on the
  // many small ones it would only tear up their nesting.
  const double noise = worst_excess_ > 0 ? 0.4 * random_.fraction() : 0;
  const double large = worst_excess_ * random_.scale(0.3, 1.5);
  std::vector<Key> keys(index_.slots());
  for (int slot = 0; slot < index_.slots(); ++slot) {
    const double weight = before[index_.to(slot)] - before[index_.from(slot)];
    const double size = static_cast<double>(instance_.buffers[index_.buffer(slot)].size);
    double score = rough_log2(weight + 1e-9) + (size_power + 1e-7) * rough_log2(size);
    if (size > large) score += noise * random_.fraction();
    keys[slot] = static_cast<Key>(score * -0x1p44);
  }
  effort.spend(50 * std::int64_t{index_.slots()} + 10 * std::int64_t{instance_.sections});
  return keys;
}

Plan Skyline::pass(const Capacities& capacities, double size_power, Effort& effort) {
  Plan plan(instance_.size());
  std::vector<std::vector<int>> pinned(instance_.banks());
  for (int index = 0; index < instance_.size(); ++index) {
    const Buffer& buffer = instance_.buffers[index];
    if (buffer.pin != kNone) pinned[buffer.first_bank()].push_back(index);
    plan.bank[index] = kNone;
    if (buffer.pin == kNone && buffer.from < buffer.to) continue;
    plan.bank[index] = buffer.first_bank_with_room(capacities);
    plan.offset[index] = std::max<Bytes>(buffer.pin, 0);
  }
  std::vector<Key> unplaced = priorities(size_power, effort);
  std::fill(excess_.begin(), excess_.end(), 0);

  for (int bank = 0; bank < instance_.banks(); ++bank) {
    std::optional<Occupancy> taken;
    std::vector<int> in_the_way = std::move(pinned[bank]);
    // The buffers that have no later bank go first, and the others fill the room around them.
    for (bool last_chance : {true, false}) {
      std::vector<Key> keys = unplaced;
      bool any = false;
      for (int slot = 0; slot < index_.slots(); ++slot) {
        const Buffer& buffer = instance_.buffers[index_.buffer(slot)];
        if (!buffer.allows(bank) || (buffer.last_bank() == bank) != last_chance)
          keys[slot] = SpanIndex::kAbsent;
        any |= keys[slot] != SpanIndex::kAbsent;
      }
      effort.spend(8 * std::int64_t{index_.slots()});
      if (!any) continue;
      if (!taken && !(in_the_way.empty() && instance_.rules.empty()))
        taken.emplace(instance_.sections);
      for (int index : in_the_way) taken->add(instance_.rects[index], plan.offset[index], effort);
      Layer layer{bank,
                  last_chance ? kBeyond - 1 : capacities[bank],
                  taken,
                  plan,
                  unplaced,
                  Profile(instance_.sections),
                  Profile(instance_.sections)};
      fill(layer, std::move(keys), effort);
      for (int run = 0; run < instance_.sections; run = layer.tops.end(run))
        for (int s = run; s < layer.tops.end(run); ++s)
          excess_[s] = std::max(excess_[s], layer.tops.height(run) - capacities[bank]);
      in_the_way = std::move(layer.placed);
      if (bank == instance_.banks() - 1 || effort.cut_short()) break;
    }
  }
  return plan;
}

void Skyline::fill(Layer& layer, std::vector<Key> keys, Effort& effort) {
  layer.ready = index_.shelve(std::move(keys));
  if (layer.taken) layer.blocked = index_.shelve(std::vector(index_.slots(), SpanIndex::kAbsent));
  Profile& outline = layer.outline;
  // Valleys do not affect each other, so the nearest will do, and it is in the cache.
  for (int from = 0; !effort.stopped();) {
    const int to = outline.end(from), before = from > 0 ? outline.run_at(from - 1) : kNone;
    const Bytes level = outline.height(from), left = from > 0 ? outline.height(before) : kBeyond;
    const Bytes right = to < instance_.sections ? outline.height(to) : kBeyond;
    effort.spend(20);
    if (std::min(left, right) < level) {
      from = left < level ? before : to;
      continue;
    }
    if (!fill_valley(layer, from, to, level, effort)) {
      Bytes next = std::min(left, right);
      if (const int slot = layer.taken ? index_.best(layer.blocked, from, to, effort) : kNone;
          slot != kNone)
        next = std::min(next, layer.blocked.keys[slot]);
      if (next == kBeyond) return;
      outline.set(from, to, next);
    }
    from = outline.run_at(from);
  }
  stack_rest(layer, effort);
}

bool Skyline::fill_valley(Layer& layer, int from, int to, Bytes level, Effort& effort) {
  while (layer.taken) {
    const int slot = index_.best(layer.blocked, from, to, effort);
    if (slot == kNone || layer.blocked.keys[slot] > level) break;
    index_.set_key(layer.blocked, slot, SpanIndex::kAbsent);
    index_.set_key(layer.ready, slot, layer.unplaced[slot]);
  }
  for (int slot, tries = 1; (slot = index_.best(layer.ready, from, to, effort)) != kNone; ++tries) {
    index_.set_key(layer.ready, slot, SpanIndex::kAbsent);
    effort.spend(300);
    const int buffer = index_.buffer(slot);
    const Bytes alignment = instance_.alignment(buffer, layer.bank);
    const Bytes last = layer.ceiling - instance_.buffers[buffer].size;
    const Bytes resting = round_up(level, alignment);
    Bytes offset = resting;
    if (layer.taken) {
      layer.taken->focus(instance_.rects[buffer], effort);
      offset = lowest_free(instance_, *layer.taken, buffer, {layer.bank, resting}, last,
                           layer.others, effort);
    }
    if (offset > last) continue;
    if (offset == resting) return put(layer, slot, offset), true;
    index_.set_key(layer.blocked, slot, offset);
    // Trying every buffer under every obstacle would take quadratic time.
    const bool thrifty = ++layer.blockings > 2000 + 4 * std::int64_t{count(layer.placed)};
    if ((thrifty && tries >= 3) || effort.stopped()) break;
  }
  return false;
}

void Skyline::stack_rest(Layer& layer, Effort& effort) {
  std::vector<std::pair<Key, int>> rest;
  for (int slot = 0; slot < index_.slots(); ++slot)
    if (layer.unplaced[slot] != SpanIndex::kAbsent &&
        instance_.buffers[index_.buffer(slot)].last_bank() == layer.bank)
      rest.emplace_back(layer.unplaced[slot], slot);
  std::sort(rest.begin(), rest.end());
  for (auto [key, slot] : rest) {
    Bytes level = layer.outline.highest(index_.from(slot), index_.to(slot));
    if (layer.taken) {
      layer.taken->focus(instance_.rects[index_.buffer(slot)], effort);
      level = std::max(level, layer.taken->roof());
    }
    const Bytes step = instance_.alignment(index_.buffer(slot), layer.bank);
    put(layer, slot,
        instance_.rules.lowest(index_.buffer(slot), {layer.bank, level}, step, layer.others,
                               effort));
  }
}

void Skyline::reweigh(double rate) {
  constexpr double kHeaviest = 1e6;  // or sums would lose the light sections to rounding
  double heaviest = 0;
  worst_excess_ = 0;
  for (Bytes excess : excess_) worst_excess_ = std::max(worst_excess_, excess);
  for (int s = 0; s < instance_.sections; ++s) {
    if (const double excess = static_cast<double>(excess_[s]); excess > 0) {
      // A long buffer on top overflows everywhere, but the fault lies in the full sections.
      const double blame = (1 + excess / worst_excess_) / (1 + 0.2 * slack_[s] / excess);
      weights_[s] *= 1 + rate * blame * random_.fraction();
    }
    heaviest = std::max(heaviest, weights_[s]);
  }
  if (heaviest > kHeaviest)
    for (double& weight : weights_) weight = std::max(1.0, weight * kHeaviest / heaviest);
}

void Skyline::forget() {
  std::fill(weights_.begin(), weights_.end(), 1.0);
  worst_excess_ = 0;
}

void Skyline::put(Layer& layer, int slot, Bytes offset) {
  const int buffer = index_.buffer(slot);
  layer.plan.bank[buffer] = layer.bank;
  layer.plan.offset[buffer] = offset;
  layer.unplaced[slot] = SpanIndex::kAbsent;
  layer.placed.push_back(buffer);
  // The rectangles ascend by top, so the highest is the one that stays.
  for (const Rect& rect : instance_.rects[buffer]) {
    layer.outline.set(rect.from, rect.to, offset + rect.top());
    layer.tops.set(rect.from, rect.to, offset + rect.top());
  }
}

}  // namespace memplan
