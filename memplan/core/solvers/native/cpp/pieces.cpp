#include "pieces.hpp"

#include <tuple>

namespace memplan {
namespace {

using Cursor = std::vector<Piece>::iterator;

// Calls `visit` on each run of pieces whose ranges, as `range` gives them, chain together.
template <class Range, class Visit>
void for_each_chain(Cursor first, Cursor last, Range range, Visit visit) {
  std::stable_sort(first, last, [&](auto& a, auto& b) { return range(a) < range(b); });
  while (first != last) {
    Cursor next = first + 1;
    for (auto reach = range(*first).second; next != last && range(*next).first < reach; ++next)
      reach = std::max(reach, range(*next).second);
    visit(first, next);
    first = next;
  }
}

auto times(const Piece& piece) { return std::pair(piece.lower, piece.upper); }
auto window(const Piece& piece) { return std::pair(piece.offset, piece.offset + piece.size); }
bool by_window(const Piece& a, const Piece& b) { return window(a) < window(b); }

// Sweeps through time, and starts a new piece wherever the union of the live windows changes.
void emit_union(Cursor first, Cursor last, std::vector<Piece>& out) {
  std::sort(first, last, [](auto& a, auto& b) { return a.lower < b.lower; });
  std::vector<Piece> live, open, merged;
  std::int64_t now = first->lower;
  do {
    live.erase(std::remove_if(live.begin(), live.end(), [&](auto& p) { return p.upper <= now; }),
               live.end());
    const int staying = count(live);
    for (; first != last && first->lower == now; ++first) live.push_back(*first);
    std::sort(live.begin() + staying, live.end(), by_window);
    std::inplace_merge(live.begin(), live.begin() + staying, live.end(), by_window);

    std::int64_t next = first != last ? first->lower : kBeyond + 1;
    merged.clear();
    for (const Piece& piece : live) {
      next = std::min(next, piece.upper);
      if (merged.empty() || window(merged.back()).second < piece.offset)
        merged.push_back({piece.buffer, now, now, piece.offset, piece.size});
      Piece& top = merged.back();
      top.size = std::max(top.size, window(piece).second - top.offset);
    }
    for (Piece& piece : open) {
      auto same = std::lower_bound(merged.begin(), merged.end(), piece, by_window);
      piece.upper = now;
      if (same != merged.end() && window(*same) == window(piece)) same->lower = piece.lower;
      else out.push_back(piece);
    }
    open.swap(merged);
    now = next;
  } while (!open.empty() || first != last);
}

}  // namespace

std::vector<Piece> disjoint(std::vector<Piece> pieces) {
  std::vector<Piece> out;
  out.reserve(pieces.size());
  for (Cursor first = pieces.begin(), last; first != pieces.end(); first = last) {
    last = std::find_if(first, pieces.end(), [&](auto& p) { return p.buffer != first->buffer; });
    if (last - first == 1) {
      out.push_back(*first);
      continue;
    }
    for_each_chain(first, last, times, [&](Cursor from, Cursor to) {
      for_each_chain(from, to, window, [&](Cursor a, Cursor b) { emit_union(a, b, out); });
    });
  }
  return out;
}

}  // namespace memplan
