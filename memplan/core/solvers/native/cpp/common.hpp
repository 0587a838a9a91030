// Number types, seeded randomness and the work count that every engine shares.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <utility>
#include <vector>

namespace memplan {

using Bytes = std::int64_t;
using BankMask = std::uint64_t;

constexpr Bytes kNone = -1;
// No address reaches this, so that an address plus a size cannot overflow.
constexpr Bytes kBeyond = (Bytes{1} << 62) + 1;

inline Bytes round_up(Bytes value, Bytes step) {
  if ((step & (step - 1)) == 0) return (value + step - 1) & -step;
  return (value + step - 1) / step * step;
}

inline Bytes round_down(Bytes value, Bytes step) {
  if ((step & (step - 1)) == 0) return value & -step;
  return value - value % step;
}

inline int highest_bit(std::uint64_t word) {
#ifdef __GNUC__
  return 63 - __builtin_clzll(word);
#else
  int position = 0;
  for (int shift = 32; shift; shift /= 2)
    if (word >> (position + shift)) position += shift;
  return position;
#endif
}

template <class Container>
int count(const Container& container) {
  return static_cast<int>(container.size());
}

inline std::vector<int> indices(int size) {
  std::vector<int> all(size);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

template <class T>
struct Span {
  T* first;
  T* last;
  T* begin() const { return first; }
  T* end() const { return last; }
  std::size_t size() const { return last - first; }
  bool empty() const { return first == last; }
  T& operator[](int index) const { return first[index]; }
};

// Lists of varying length in one array. `push` adds to the open list and `close` ends it.
template <class T>
class Lists {
 public:
  void push(const T& value) { values_.push_back(value); }
  void close() { starts_.push_back(count(values_)); }
  Span<const T> operator[](int list) const {
    return {values_.data() + starts_[list], values_.data() + starts_[list + 1]};
  }
  Span<T> edit(int list) {
    return {values_.data() + starts_[list], values_.data() + starts_[list + 1]};
  }
  int size() const { return count(starts_) - 1; }
  std::vector<T>& values() { return values_; }
  const std::vector<T>& values() const { return values_; }

 private:
  std::vector<int> starts_{0};
  std::vector<T> values_;
};

// Within 0.01 of log2. Unlike std::log2, it gives the same bits with every maths library.
inline double rough_log2(double value) {
  int exponent;
  const double rest = 2 * std::frexp(value, &exponent) - 1;
  return exponent - 1 + rest + 0.346 * rest * (1 - rest);
}

// SplitMix64. The standard library's distributions differ between platforms; plans must not.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}
  std::uint64_t next() {
    std::uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }
  int below(int bound) { return static_cast<int>(next() % bound); }
  double fraction() { return static_cast<double>(next() >> 11) * 0x1p-53; }
  // Between the two, and as likely in one octave as in another.
  double scale(double low, double high) {
    const double octaves = fraction() * rough_log2(high / low);
    const int whole = static_cast<int>(octaves);
    return std::min(high, std::ldexp(low * (1 + octaves - whole), whole));
  }

 private:
  std::uint64_t state_;
};

// A deadline, and a flag that another thread may raise.
class Stop {
 public:
  explicit Stop(double seconds) : seconds_(seconds) {}
  void request() { requested_ = true; }
  bool due() const {
    return requested_ || std::chrono::duration<double>(Clock::now() - start_).count() >= seconds_;
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
  double seconds_;
  std::atomic<bool> requested_{false};
};

// Counts work in ticks of roughly a nanosecond, so that a budget does not depend on the clock.
class Effort {
 public:
  Effort(std::int64_t limit, const Stop& stop) : limit_(limit), stop_(stop) {}
  void spend(std::int64_t ticks) { used_ += ticks; }
  std::int64_t used() const { return used_; }
  bool cut_short() const { return stopped_; }
  bool stopped() {
    if (used_ >= next_poll_) {
      next_poll_ = used_ + 200'000;
      stopped_ = stop_.due();
    }
    return stopped_;
  }
  bool spent() { return used_ >= limit_ || stopped(); }

  // Lets `task` spend at most `ticks`, whatever is left of the limit.
  template <class Task>
  auto lend(std::int64_t ticks, Task task) {
    const std::int64_t limit = std::exchange(limit_, used_ + ticks);
    auto result = task();
    limit_ = limit;
    return result;
  }

 private:
  std::int64_t limit_;
  const Stop& stop_;
  std::int64_t used_ = 0;
  std::int64_t next_poll_ = 200'000;
  bool stopped_ = false;
};

}  // namespace memplan
