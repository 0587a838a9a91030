// Items that end at one time, and others that begin then and take exactly as many bytes, as when a
// buffer is split or several are joined. A tight packing mostly gives both sides the same bytes.
#pragma once

#include <array>

#include "packing.hpp"

namespace memplan {

class Handovers {
 public:
  Handovers(const Packing& packing, const std::vector<Bytes>& sizes, Effort& effort);

  // Counts +1 for each handover that the item, at its level, goes on with, and -1 for each that it
  // breaks.
  int kept(int item, const std::vector<Bytes>& levels, const std::vector<char>& placed) const;

 private:
  void match(std::array<std::vector<int>, 2>& sides, Effort& effort);

  const std::vector<Bytes>& sizes_;
  Lists<int> sides_;                          // two for each handover: what ends, and what begins
  std::vector<Bytes> totals_;                 // by handover
  std::vector<std::array<int, 2>> sides_of_;  // by item: at its end and its beginning, or kNone
};

}  // namespace memplan
