#include "stitching.hpp"

#include "first_fit.hpp"
#include "profile.hpp"

namespace memplan {
namespace {

// In sections.
constexpr int kShortestKept = 30, kMostAhead = 30, kLeastBack = 10, kUsualBack = 50;
constexpr double kTicksPerBuffer = 10'000;
constexpr double kStrainPerPercent = 200;  // of capacity, that a seam gives up

}  // namespace

bool Stitching::suits(const Instance& instance) {
  if (instance.banks() > 1 || instance.horizon > kBeyond / 8 || !instance.rules.empty())
    return false;
  std::int64_t cells = 0;
  for (int index = 0; index < instance.size(); ++index) {
    const Buffer& buffer = instance.buffers[index];
    const auto rects = instance.rects[index];
    if (rects.empty()) continue;
    if (buffer.pin != kNone || rects.size() > 1 || rects[0].offset > 0 ||
        instance.unit % instance.alignment(index, 0) != 0)
      return false;
    cells += buffer.to - buffer.from;
  }
  return cells <= std::int64_t{40} * instance.sections;
}

Stitching::Stitching(const Instance& instance, Bytes capacity, Plan start, std::uint64_t seed,
                     Effort& effort)
    : instance_(instance),
      capacity_(capacity),
      peak_(instance.peaks(start)[0]),
      plan_(std::move(start)),
      solved_(instance.size()),
      random_(seed) {
  for (int index : instance.components.values()) {
    const Buffer& buffer = instance.buffers[index];
    // Every size is a multiple of the unit, so this makes no two buffers overlap.
    plan_.offset[index] = round_down(plan_.offset[index], instance.unit);
    if (buffer.from == buffer.to) plan_.offset[index] = std::max<Bytes>(buffer.pin, 0);
    if (buffer.from == buffer.to || plan_.offset[index] + buffer.size <= capacity) continue;
    if (seams_.empty() || buffer.from > seams_.back().to + kShortestKept)
      seams_.push_back({buffer.from, buffer.to, {}});
    seams_.back().to = std::max(seams_.back().to, buffer.to);
  }
  for (Seam& seam : seams_) seam.entering = places_in(0, seam.to, seam.to, effort);
  effort.spend(30 * std::int64_t{instance.size()});
}

Bytes& Stitching::offset_in(int stretch, int buffer) {
  if (stretch > 0 && instance_.buffers[buffer].from < start_of(stretch))
    for (Place& place : seams_[stretch - 1].entering)
      if (place.buffer == buffer) return place.offset;
  return plan_.offset[buffer];
}

std::vector<Stitching::Place> Stitching::places_in(int stretch, int from, int to, Effort& effort) {
  std::vector<Place> places;
  for (int buffer : instance_.during(from, to, effort))
    places.push_back({buffer, offset_in(stretch, buffer)});
  return places;
}

bool Stitching::run(Effort& effort) {
  while (!seams_.empty() && !effort.spent()) {
    const auto next = std::min_element(seams_.begin(), seams_.end(),
                                       [](auto& a, auto& b) { return a.work < b.work; });
    effort.spend(5 * count(seams_));
    step(static_cast<int>(next - seams_.begin()), effort);
  }
  return seams_.empty();
}

Plan Stitching::plan(Effort& effort) {
  if (seams_.empty()) return plan_;
  auto mismatch = [&](int seam) {
    double sum = 0;
    for (auto [buffer, offset] : seams_[seam].entering)
      sum += double(std::abs(offset - offset_in(seam, buffer))) * instance_.buffers[buffer].size;
    return sum;
  };
  for (int seam = 0; seam < count(seams_); ++seam) {
    const double before = mismatch(seam);
    turn_over(seam + 1, effort);
    if (mismatch(seam) > before) turn_over(seam + 1, effort);
  }
  std::vector<int> order = indices(instance_.size());
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) {
    return instance_.buffers[a].size > instance_.buffers[b].size;
  });
  return *effort.lend(
      kBeyond / 2, [&] { return first_fit(instance_, {kBeyond - 1}, order, {}, plan_, effort); });
}

void Stitching::step(int index, Effort& effort) {
  Seam& seam = seams_[index];
  const std::int64_t before = effort.used();
  effort.spend(10'000);
  auto length = [&](int stretch) { return end_of(stretch) - start_of(stretch); };
  if (turning_debt_ <= 0 && random_.fraction() < 0.3)
    turn_over(index + (length(index + 1) < length(index)), effort);
  const Window window = choose_window(index);
  const std::vector<int> buffers = instance_.during(window.from, window.to, effort);
  const bool solved = solve(index, window, buffers, effort);
  const std::int64_t work = effort.used() - before;
  seam.work += work, seam.strain += work * 1e-6, turning_debt_ -= work;
  if (solved) return adopt(index, window, buffers, effort);
  seam.reach = std::min(seam.reach * 1.1, 3.0);
  if (window.joins_before != window.joins_after && random_.fraction() < 0.3)
    seam.forwards = !seam.forwards;
}

Stitching::Window Stitching::choose_window(int index) {
  const Seam& seam = seams_[index];
  const int first = start_of(index), last = end_of(index + 1);
  auto back = [&] { return static_cast<int>(random_.scale(kLeastBack, kUsualBack * seam.reach)); };
  const int ahead = 1 + static_cast<int>(random_.scale(kMostAhead / 4, kMostAhead));
  const bool at_end = seam.forwards ? seam.from == last : seam.to == first;
  Window window;
  if (at_end || (seam.to - seam.from < kMostAhead && random_.fraction() < 0.4)) {
    window.from = seam.from - back(), window.to = seam.to + back();
    window.joins_before = window.joins_after = true;
  } else if (seam.reach > 1.5 && random_.fraction() < 0.1) {
    const int middle = seam.forwards ? seam.from : seam.to;
    window.from = middle - static_cast<int>(random_.scale(20, 60));
    window.to = middle + static_cast<int>(random_.scale(20, 60));
    window.joins_before = window.joins_after = false;
  } else if (seam.forwards) {
    window = {seam.from - back(), seam.from + ahead, true, false};
  } else {
    window = {seam.to - ahead, seam.to + back(), false, true};
  }
  // A window that covers a whole stretch replaces it.
  if (window.from <= first) window.from = first, window.joins_before = false;
  if (window.to >= last) window.to = last, window.joins_after = false;
  return window;
}

// On success, `solved_` holds the window's places.
bool Stitching::solve(int index, const Window& window, const std::vector<int>& buffers,
                      Effort& effort) {
  const Seam& seam = seams_[index];
  const double share = std::min(1.0, 0.01 * seam.strain / kStrainPerPercent);
  const Bytes limit =
      capacity_ + std::clamp<Bytes>(peak_ - 1 - capacity_, 0, Bytes(share * capacity_));

  const AddressSpace space(instance_, {limit});

  Scope scope{{}, {}, window.from, window.to, {}};
  for (int buffer : buffers) {
    const Buffer& own = instance_.buffers[buffer];
    const bool held_before = window.joins_before && own.from < window.from;
    const bool held_after = window.joins_after && own.to > window.to;
    const Bytes early = offset_in(index, buffer), late = offset_in(index + 1, buffer);
    if (held_before && held_after && early != late) return false;
    const Bytes offset = solved_.offset[buffer] =
        held_after || own.from >= seam.from ? late : early;
    if (!held_before && !held_after) scope.moving.push_back(buffer);
    else
      add_obstacles(instance_, space, buffer, 0, offset, window.from, window.to, scope.obstacles);
  }
  // Those held by one stretch may be in the way of those held by the other.
  for (const auto& [one, bank] : scope.obstacles)
    for (const Obstacle* other = scope.obstacles.data(); &other->rect != &one; ++other)
      if (one.meets(other->rect) && one.offset < other->rect.top() &&
          other->rect.offset < one.top())
        return false;
  if (scope.moving.empty()) return true;

  Tactics tactics;
  tactics.seed = random_.next();
  tactics.glue = random_.fraction() < 0.7 ? 1 : 0.8;
  tactics.guide = random_.below(2) ? &solved_ : nullptr;
  const auto patience =
      static_cast<std::int64_t>(count(buffers) * kTicksPerBuffer * std::sqrt(seam.reach));
  Attempt attempt(instance_, space, std::move(scope), tactics, effort);
  if (effort.lend(patience, [&] { return attempt.run(effort); }) != Verdict::fits) return false;
  attempt.write(solved_);
  return true;
}

// Replaces the seam by one at each free end of the window that does not meet another seam.
void Stitching::adopt(int index, const Window& window, const std::vector<int>& buffers,
                      Effort& effort) {
  const Seam old = seams_[index];
  auto remains = [&](int from, int to, bool forwards) {
    Seam seam = old;
    seam.from = from, seam.to = to, seam.forwards = forwards;
    if (to - from < old.to - old.from) seam.reach = 1, seam.strain *= 0.7;
    return seam;
  };
  std::vector<Seam> fresh;
  if (!window.joins_before && window.from > 0) {
    if (window.from > start_of(index))
      fresh.push_back(remains(std::min(old.from, window.from), window.from, false));
    Seam& seam = fresh.empty() ? seams_[index - 1] : fresh.back();
    seam.entering.clear();
    for (int buffer : buffers)
      if (instance_.buffers[buffer].from < window.from)
        seam.entering.push_back({buffer, solved_.offset[buffer]});
  }
  if (!window.joins_after && window.to < end_of(index + 1)) {
    Seam& seam = fresh.emplace_back(remains(window.to, std::max(old.to, window.to), true));
    seam.entering = places_in(index + 1, seam.to, seam.to, effort);
  }
  for (int buffer : buffers)
    if (instance_.buffers[buffer].from >= window.from)
      plan_.offset[buffer] = solved_.offset[buffer];
  seams_.insert(seams_.erase(seams_.begin() + index), fresh.begin(), fresh.end());
}

// Two stretches that were solved apart may suit each other only with one of them upside down.
// This turns the shorter one over, and lets its buffers drop.
void Stitching::turn_over(int stretch, Effort& effort) {
  const int from = start_of(stretch), to = end_of(stretch);
  if (from == to) return;
  std::vector<Place> places = places_in(stretch, from, to, effort);
  std::sort(places.begin(), places.end(), [](const Place& a, const Place& b) {
    return std::pair(a.offset, a.buffer) > std::pair(b.offset, b.buffer);
  });
  Profile floor(to - from);
  for (const Place& place : places) {
    const Rect& rect = instance_.rects[place.buffer][0];
    const int first = std::max(rect.from, from) - from, last = std::min(rect.to, to) - from;
    const Bytes offset = offset_in(stretch, place.buffer) = floor.highest(first, last);
    floor.set(first, last, offset + rect.size);
  }
  effort.spend(150 * std::int64_t{count(places)});
  turning_debt_ = 800 * std::int64_t{count(places)};
}

}  // namespace memplan
