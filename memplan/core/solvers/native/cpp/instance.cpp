#include "instance.hpp"

#include <bitset>
#include <stdexcept>

namespace memplan {
namespace {

// Gives each time its rank, in place. Returns a number above every rank.
int rank_times(std::vector<Piece>& pieces) {
  std::int64_t latest = 0;
  for (const Piece& piece : pieces) latest = std::max(latest, piece.upper);
  if (latest <= 8 * std::int64_t{count(pieces)}) return static_cast<int>(latest) + 1;
  std::vector<std::pair<std::int64_t, std::int64_t*>> times;
  times.reserve(2 * pieces.size());
  for (Piece& piece : pieces) {
    times.emplace_back(piece.lower, &piece.lower);
    times.emplace_back(piece.upper, &piece.upper);
  }
  std::sort(times.begin(), times.end(), [](auto& a, auto& b) { return a.first < b.first; });
  int rank = 0;
  for (int i = 0; i < count(times); ++i) {
    rank += i > 0 && times[i].first != times[i - 1].first;
    *times[i].second = rank;
  }
  return rank + 1;
}

}  // namespace

int keep_maximal_sections(std::vector<Rect>& rects, int times) {
  constexpr int kStarts = 1, kEnds = 2;
  std::vector<int> section(times + 1);
  for (const Rect& rect : rects) section[rect.from] |= kStarts, section[rect.to] |= kEnds;
  int sections = 0;
  bool growing = false;
  for (int& slot : section) {
    if (growing && (slot & kEnds)) ++sections, growing = false;
    if (slot & kStarts) growing = true;
    slot = sections;
  }
  for (Rect& rect : rects) rect.from = section[rect.from], rect.to = section[rect.to];
  return sections;
}

Instance::Instance(std::vector<Buffer> all, std::vector<Piece> pieces,
                   std::vector<Bytes> alignments, Rules given)
    : buffers(std::move(all)), bank_alignments(std::move(alignments)), rules(std::move(given)) {
  // Nothing can start in the padding up to an alignment that every rectangle has.
  const Bytes common = common_alignment(pieces);
  most_padding = common - 1;
  find_horizon(most_padding);
  for (Piece& piece : pieces) piece.size = round_up(piece.size, common);
  rules.pad(common);
  pieces = disjoint(std::move(pieces));
  const int times = rank_times(pieces);

  rects.values().reserve(pieces.size());
  auto piece = pieces.begin();
  for (int buffer = 0; buffer < size(); ++buffer) {
    for (; piece != pieces.end() && piece->buffer == buffer; ++piece)
      rects.push({int(piece->lower), int(piece->upper), piece->offset, piece->size});
    rects.close();
    if (rects[buffer].empty()) continue;
    if (const auto own = rects.edit(buffer); own.size() > 1)
      std::stable_sort(own.begin(), own.end(), [](auto& a, auto& b) { return a.top() < b.top(); });
    buffers[buffer].born = rects[buffer][0].from;
    buffers[buffer].dies = rects[buffer][0].to;
  }
  sections = keep_maximal_sections(rects.values(), times);
  for (int index = 0; index < size(); ++index) {
    Buffer& buffer = buffers[index];
    if (!rects[index].empty()) buffer.from = sections;
    for (const Rect& rect : rects[index]) {
      buffer.from = std::min(buffer.from, rect.from);
      buffer.to = std::max(buffer.to, rect.to);
    }
  }
  find_unit();
  find_components();
}

Bytes Instance::common_alignment(const std::vector<Piece>& pieces) const {
  Bytes of_buffers = 0, of_banks = 0;
  for (const Piece& piece : pieces) {
    if (of_buffers == 1) break;
    of_buffers = std::gcd(of_buffers, buffers[piece.buffer].alignment);
  }
  for (Bytes alignment : bank_alignments) of_banks = std::gcd(of_banks, alignment);
  Bytes common = std::lcm(std::max<Bytes>(of_buffers, 1), of_banks);
  if (common > Bytes{1} << 30) common = of_banks;  // or the padding could overflow a sum
  for (const Piece& piece : pieces)
    if (piece.offset) common = std::gcd(common, piece.offset);
  return common;
}

void Instance::find_horizon(Bytes padding) {
  for (const Buffer& buffer : buffers) horizon = std::max(horizon, buffer.pin);
  for (int index = 0; index < size(); ++index) {
    Bytes coarsest = 1;
    for (int bank = 0; bank < banks(); ++bank)
      if (buffers[index].allows(bank)) {
        const Bytes step = alignment(index, bank);
        coarsest =
            std::max(coarsest, rules.concern(index) ? room_to_clear_boundaries(index, step) : step);
      }
    horizon += buffers[index].size + padding + coarsest - 1;
    if (horizon >= kBeyond) throw std::overflow_error("the addresses could overflow");
  }
}

// Within so many bytes above any address, the buffer has an offset that crosses no boundary.
Bytes Instance::room_to_clear_boundaries(int buffer, Bytes step) const {
  constexpr Bytes kMostTries = 1 << 16;  // of offsets, each time that the buffer is placed
  const auto boundaries = rules.boundaries(buffer);
  Bytes period = step, longest = step;
  for (const Boundary& boundary : boundaries) {
    if (boundaries.size() == 1 && boundary.period % step == 0 && boundary.start % step == 0)
      return step + boundary.size;
    const Bytes factor = boundary.period / std::gcd(period, boundary.period);
    longest = std::max(longest, boundary.period);
    if (period > kBeyond / 8 / factor || (period *= factor) / longest > kMostTries)
      throw std::overflow_error("the boundaries and the alignment have too large a multiple");
  }
  if (rules.round_up(buffer, 0, step, period) > period)
    throw std::invalid_argument("a buffer crosses a boundary at every offset");
  return period;
}

// Two buffers that are apart then lie one on the other, just as if they were live together.
bool Instance::stacks_when_apart(int buffer) const {
  auto takes = [&](int index, Bytes size) {
    return rects[index].size() == 1 && rects[index][0].offset == 0 && rects[index][0].size == size;
  };
  for (const Link& link : rules.links(buffer))
    if (link.kind == Link::kApart && !(takes(buffer, -link.low) && takes(link.other, link.high)))
      return false;
  return true;
}

void Instance::find_unit() {
  Bytes divisor = 0;
  for (const Rect& rect : rects.values()) {
    if (divisor == 1) return;
    divisor = std::gcd(std::gcd(divisor, rect.size), rect.offset);
  }
  for (int buffer = 0; buffer < size(); ++buffer)
    if (buffers[buffer].pin > 0 && !rects[buffer].empty())
      divisor = std::gcd(divisor, buffers[buffer].pin);
  for (int buffer = 0; buffer < size() && !rules.empty(); ++buffer) {
    for (const Link& link : rules.links(buffer)) divisor = std::gcd(divisor, link.high);
    for (const Boundary& boundary : rules.boundaries(buffer))
      divisor = std::gcd(divisor, std::gcd(boundary.start, boundary.period));
  }
  // Whatever the boundaries are, offsets are multiples of the common alignment.
  if (divisor % (most_padding + 1)) divisor = most_padding + 1;
  unit = std::max<Bytes>(divisor, 1);
  // Rounding up to an alignment keeps a multiple of the unit only if one divides the other.
  for (bool changed = true; changed && unit > 1;) {
    changed = false;
    for (int buffer = 0; buffer < size(); ++buffer)
      for (int bank = 0; bank < banks() && !rects[buffer].empty(); ++bank) {
        const Bytes step = alignment(buffer, bank);
        if (step > 1 && unit % step && step % unit) unit = std::gcd(unit, step), changed = true;
      }
  }
}

std::vector<Bytes> Instance::load(BankMask mask) const {
  std::vector<Bytes> bytes(sections + 1);
  for (int buffer = 0; buffer < size(); ++buffer) {
    if (buffers[buffer].banks & ~mask) continue;
    for (const Rect& rect : rects[buffer])
      bytes[rect.from] += rect.size, bytes[rect.to] -= rect.size;
  }
  std::partial_sum(bytes.begin(), bytes.end(), bytes.begin());
  bytes.pop_back();
  return bytes;
}

Bytes Instance::live_bound(BankMask mask) const {
  Bytes bound = 0;
  std::vector<Rect> overhangs;  // `size` is the padding that reaches past the buffer's end
  for (int index = 0; index < size(); ++index) {
    const Buffer& buffer = buffers[index];
    if (buffer.banks & ~mask) continue;
    bound = std::max(bound, std::max<Bytes>(buffer.pin, 0) + buffer.size);
    for (const Rect& rect : rects[index])
      if (rect.top() > buffer.size)
        overhangs.push_back({rect.from, rect.to, 0, rect.top() - buffer.size});
  }
  // The top buffer of each bank needs no padding: credit each section with its largest.
  std::sort(overhangs.begin(), overhangs.end(), [](auto& a, auto& b) { return a.size > b.size; });
  const Bytes tops = static_cast<Bytes>(std::bitset<64>(mask).count());
  std::vector<Bytes> bytes = load(mask);
  std::vector<int> uncredited = indices(sections + 1);
  auto next_uncredited = [&](int section) {
    while (uncredited[section] != section)
      section = uncredited[section] = uncredited[uncredited[section]];
    return section;
  };
  for (const Rect& overhang : overhangs)
    for (int s = next_uncredited(overhang.from); s < overhang.to; s = next_uncredited(s)) {
      bytes[s] -= tops * overhang.size;
      uncredited[s] = s + 1;
    }
  for (Bytes live : bytes) bound = std::max(bound, live);
  return bound;
}

void Instance::find_components() {
  std::vector<int> slots(sections + 2), by_start(size());
  for (const Buffer& buffer : buffers) ++slots[buffer.from + 1];
  std::partial_sum(slots.begin(), slots.end(), slots.begin());
  // Buffers that take no room come first, each a component by itself.
  for (bool roomless : {true, false})
    for (int index = 0; index < size(); ++index)
      if (rects[index].empty() == roomless) by_start[slots[buffers[index].from]++] = index;
  block_ends_.resize(size() / kBlock + 1);
  std::vector<int> positions(rules.empty() ? 0 : size());
  for (int position = 0; position < count(positions); ++position)
    positions[by_start[position]] = position;
  for (int position = 0, reach = 0, linked = 0; position < size(); ++position) {
    const Buffer& buffer = buffers[by_start[position]];
    if (position > linked && buffer.from >= reach) components.close();
    for (const Link& link : rules.links(by_start[position]))
      linked = std::max(linked, positions[link.other]);
    components.push(by_start[position]);
    reach = std::max(reach, buffer.to);
    block_ends_[position / kBlock] = std::max(block_ends_[position / kBlock], buffer.to);
  }
  if (size() > 0) components.close();
}

int Instance::largest_component() const {
  int most = 0;
  for (int each = 0; each < components.size(); ++each)
    most = std::max(most, count(components[each]));
  return most;
}

std::vector<int> Instance::during(int from, int to, Effort& effort) const {
  const std::vector<int>& by_start = components.values();
  std::vector<int> found;
  effort.spend(count(block_ends_));
  for (int first = 0; first < size(); first += kBlock) {
    if (block_ends_[first / kBlock] <= from) continue;
    effort.spend(4 * kBlock);
    for (int position = first; position < std::min(size(), first + kBlock); ++position) {
      const Buffer& buffer = buffers[by_start[position]];
      if (buffer.from >= to) return found;
      if (buffer.to > from) found.push_back(by_start[position]);
    }
  }
  return found;
}

Capacities Instance::peaks(const Plan& plan) const {
  Capacities highest(banks());
  for (int buffer = 0; buffer < size(); ++buffer) {
    Bytes& peak = highest[plan.bank[buffer]];
    peak = std::max(peak, plan.offset[buffer] + buffers[buffer].size);
  }
  return highest;
}

}  // namespace memplan
