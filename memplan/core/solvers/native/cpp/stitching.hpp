// For long problems: solves stretches of time one window after another, and joins them.
//
// The stretches of a plan that are within the capacity are kept, and the times between them are
// seams. The exact search grows a stretch into a seam, starts a new one, or closes the seam.
// A window with one end free is far easier than one with none, so a seam that will not close
// moves on until it finds a time where it does.
#pragma once

#include "attempt.hpp"

namespace memplan {

class Stitching {
 public:
  // Whether there is one bank and no rule, every buffer can slide, and few are live at once.
  static bool suits(const Instance& instance);

  // Aims at `capacity`. Where that fails for long it settles for more, but for less than `start`.
  Stitching(const Instance& instance, Bytes capacity, Plan start, std::uint64_t seed,
            Effort& effort);

  // Goes on from where it stopped. True once every seam is closed.
  bool run(Effort& effort);
  // Valid at any time: the buffers that open seams leave no place for go where they fit first.
  Plan plan(Effort& effort);

 private:
  struct Place {
    int buffer;
    Bytes offset;
  };
  // No stretch covers the sections [from, to), which may be none.
  struct Seam {
    int from, to;
    // The places, in the next stretch, of the buffers that start before it.
    std::vector<Place> entering;
    bool forwards = true;   // which of its two stretches grows
    double reach = 1;       // scales the windows and the patience, and grows while they fail
    double strain = 0;      // about the work since the seam last narrowed, in milliseconds
    std::int64_t work = 0;  // seams take turns by this
  };
  // The sections [from, to), and whether the stretch before or after them must be kept to.
  struct Window {
    int from, to;
    bool joins_before, joins_after;
  };

  // Stretch n lies before seam n.
  int start_of(int stretch) const { return stretch > 0 ? seams_[stretch - 1].to : 0; }
  int end_of(int stretch) const {
    return stretch < count(seams_) ? seams_[stretch].from : instance_.sections;
  }
  Bytes& offset_in(int stretch, int buffer);
  std::vector<Place> places_in(int stretch, int from, int to, Effort& effort);

  void step(int seam, Effort& effort);
  Window choose_window(int seam);
  bool solve(int seam, const Window& window, const std::vector<int>& buffers, Effort& effort);
  void adopt(int seam, const Window& window, const std::vector<int>& buffers, Effort& effort);
  void turn_over(int stretch, Effort& effort);

  const Instance& instance_;
  Bytes capacity_, peak_;
  Plan plan_;    // each buffer's place in the stretch where it starts
  Plan solved_;  // the places in the last window
  std::vector<Seam> seams_;
  Random random_;
  std::int64_t turning_debt_ = 0;  // the work until a stretch may be turned over again
};

}  // namespace memplan
