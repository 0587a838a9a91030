// A plain exact search for pieces that can interlock, where no item need be wholly the lower one.
#pragma once

#include "packing.hpp"

namespace memplan {

// Starts every item at its lowest, and branches on the order of two rectangles that clash.
// Every item must have a window. It starts afresh on each call.
Verdict interlock(const Packing& packing, std::vector<Bytes>& addresses, Effort& effort);

}  // namespace memplan
