// A height for each section, kept as runs of equal height.
#pragma once

#include "common.hpp"

namespace memplan {

// Stacking a rectangle removes the runs that it looked at, so it costs a constant on average.
class Profile {
 public:
  explicit Profile(int sections) : sections_(sections), runs_(sections + 1) {
    for (int words = sections / 64 + 1;; words = words / 64 + 1) {
      marks_.emplace_back(words);
      if (words == 1) break;
    }
    runs_[0].end = sections;
    mark(0);
  }

  // A run is known by its first section.
  int run_at(int section) const {
    int level = 0;
    std::uint64_t word;
    while (!(word = marks_[level][section / 64] << (63 - section % 64)))
      section = section / 64 - 1, ++level;
    section -= 63 - highest_bit(word);
    while (level--) section = section * 64 + highest_bit(marks_[level][section]);
    return section;
  }
  int end(int run) const { return runs_[run].end; }
  Bytes height(int run) const { return runs_[run].height; }

  Bytes highest(int from, int to) const {
    Bytes most = 0;
    for (int run = run_at(from); run < to; run = end(run)) most = std::max(most, height(run));
    return most;
  }

  void set(int from, int to, Bytes level) {
    int first = run_at(std::max(from - 1, 0)), last = first;
    while (end(last) <= to && end(last) < sections_) unmark(last = end(last));
    const Run tail = runs_[last];
    if (from > 0 && height(first) != level) runs_[first].end = from, mark(first = from);
    runs_[first] = {level, tail.height == level ? tail.end : to};
    if (end(first) < tail.end) runs_[to] = tail, mark(to);
  }

 private:
  struct Run {
    Bytes height = 0;
    int end = 0;
  };

  void mark(int index) {
    for (auto& words : marks_) {
      if (std::exchange(words[index / 64], words[index / 64] | bit(index))) return;
      index /= 64;
    }
  }
  void unmark(int index) {
    for (auto& words : marks_) {
      if (words[index / 64] &= ~bit(index)) return;
      index /= 64;
    }
  }
  static std::uint64_t bit(int index) { return std::uint64_t{1} << index % 64; }

  int sections_;
  std::vector<Run> runs_;
  std::vector<std::vector<std::uint64_t>> marks_;  // a tree of bits, set where runs start
};

}  // namespace memplan
