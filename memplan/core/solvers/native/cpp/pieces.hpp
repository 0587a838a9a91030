// The rectangles that buffers take, in the caller's own time.
#pragma once

#include "common.hpp"

namespace memplan {

struct Piece {
  std::int64_t buffer, lower, upper;
  Bytes offset, size;
};

// Covers the same bytes at the same times, but no two pieces of a buffer overlap.
// The input and the output are sorted by buffer.
std::vector<Piece> disjoint(std::vector<Piece> pieces);

}  // namespace memplan
