#include "interlock.hpp"

#include <deque>
#include <optional>

namespace memplan {
namespace {

constexpr int kDeepest = 1000;  // keeps the recursion within any thread's stack

class Interlock {
 public:
  Interlock(const Packing& packing, std::vector<Bytes>& addresses, Effort& effort)
      : packing_(packing), addresses_(addresses), effort_(effort), orders_(packing.items()) {}

  Verdict solve(int depth) {
    const auto clash = largest_clash();
    if (!clash) return Verdict::fits;
    if (depth == kDeepest) return Verdict::unknown;
    const std::vector<Bytes> before = addresses_;
    for (const Order& order : {clash->first, clash->second}) {
      orders_[order.lower].push_back(order);
      const bool settled = settle(order.lower);
      if (effort_.spent()) return Verdict::unknown;
      if (const Verdict verdict = settled ? solve(depth + 1) : Verdict::impossible;
          verdict != Verdict::impossible)
        return verdict;
      orders_[order.lower].pop_back();
      addresses_ = before;
    }
    return Verdict::impossible;
  }

 private:
  struct Order {
    int lower, upper;
    Bytes distance;  // the least of upper's address less lower's
  };

  // The two ways out of the clash whose cheaper way costs most, cheaper first.
  std::optional<std::pair<Order, Order>> largest_clash() {
    std::optional<std::pair<Order, Order>> largest;
    Bytes most = 0;
    auto consider = [&](const Order& a_first, const Order& b_first) {
      const Bytes cost = std::min(rise(a_first), rise(b_first));
      if (cost <= most) return;
      most = cost;
      largest = cost == rise(a_first) ? std::pair(a_first, b_first) : std::pair(b_first, a_first);
    };
    for (int a = 0; a < packing_.items(); ++a) {
      for (const auto& [b, low, high] : packing_.separations[a])
        consider({a, b, high}, {b, a, -low});
      for (int b = 0; b < a; ++b)
        for (const Rect& of_a : packing_.rects[a])
          for (const Rect& of_b : packing_.rects[b]) {
            effort_.spend(6);
            if (of_a.meets(of_b))
              consider({a, b, of_a.top() - of_b.offset}, {b, a, of_b.top() - of_a.offset});
          }
    }
    return largest;
  }

  Bytes rise(const Order& order) const {
    return addresses_[order.lower] + order.distance - addresses_[order.upper];
  }

  // Raises items until every order holds. A walk back to `source` that gains height is a cycle.
  bool settle(int source) {
    for (std::deque<std::pair<int, Bytes>> risen{{source, 0}}; !risen.empty(); risen.pop_front()) {
      const auto [item, gain] = risen.front();
      for (const Order& order : orders_[item]) {
        effort_.spend(20);
        if (rise(order) <= 0) continue;
        const Bytes walk = std::max(gain + order.distance, -kBeyond);
        Bytes& address = addresses_[order.upper];
        address = packing_.lowest(order.upper, address + rise(order));
        if (address == kBeyond || (order.upper == source && walk > 0) || effort_.spent())
          return false;
        risen.emplace_back(order.upper, order.upper == source ? 0 : walk);
      }
    }
    return true;
  }

  const Packing& packing_;
  std::vector<Bytes>& addresses_;
  Effort& effort_;
  std::vector<std::vector<Order>> orders_;  // by lower item
};

}  // namespace

Verdict interlock(const Packing& packing, std::vector<Bytes>& addresses, Effort& effort) {
  addresses.clear();
  for (int item = 0; item < packing.items(); ++item)
    addresses.push_back(packing.windows[item][0].first);
  return Interlock(packing, addresses, effort).solve(0);
}

}  // namespace memplan
