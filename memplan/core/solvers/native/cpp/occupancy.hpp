// Which bytes of one bank are taken in which sections, without listing pairs of buffers.
#pragma once

#include "instance.hpp"

namespace memplan {

// A segment tree over sections. Each node keeps merged byte ranges, which stay few because
// plans are dense.
class Occupancy {
 public:
  explicit Occupancy(int sections);

  void add(Span<const Rect> rects, Bytes offset, Effort& effort);
  // Chooses the buffer that the three queries below speak of.
  void focus(Span<const Rect> rects, Effort& effort);
  // The lowest free multiple of `alignment` from `start` on; above `last` if there is none.
  // Between two calls of `focus`, `start` must not fall.
  Bytes lowest(Bytes start, Bytes last, Bytes alignment, Effort& effort);
  // How far the buffer could rise from what `lowest` just returned; kBeyond if without end.
  Bytes headroom(Bytes offset) const;
  // The lowest offset that clears everything.
  Bytes roof() const;

 private:
  struct Range {
    Bytes low, high;
  };
  using Ranges = std::vector<Range>;
  struct Node {
    Ranges throughout;  // taken in all of the node's sections
    Ranges somewhere;   // taken in some of them
  };
  struct Reader {
    const Range *next, *end;
    Bytes offset, top;  // of the rectangle that must avoid these ranges
  };

  static void insert(Ranges& ranges, Range range, Effort& effort);
  template <class Inside, class Across>
  void visit(const Rect& rect, Inside inside, Across across);

  int leaves_ = 1;
  std::vector<Node> nodes_;
  std::vector<Reader> readers_;
};

}  // namespace memplan
