#include "attempt.hpp"

#include "interlock.hpp"

namespace memplan {

Scope scope_of(const Instance& instance, const AddressSpace& space, const std::vector<int>& buffers,
               int from, int to) {
  Scope scope{{}, {}, from, to};
  for (int index : buffers) {
    const Buffer& buffer = instance.buffers[index];
    if (buffer.pin == kNone) scope.moving.push_back(index);
    else
      add_obstacles(instance, space, index, buffer.first_bank(), buffer.pin, from, to,
                    scope.obstacles);
  }
  return scope;
}

Attempt::Attempt(const Instance& instance, const AddressSpace& space, Scope scope,
                 const Tactics& tactics, Effort& effort)
    : space_(space) {
  Random random(tactics.seed);
  packing_ =
      make_packing(instance, space, make_chains(instance, scope.moving, tactics.glue, random),
                   std::move(scope.obstacles), scope.from, scope.to, effort);
  glued_ = packing_.items() < count(scope.moving);
  std::vector<Bytes> guide;
  for (int item = 0; item < packing_.items(); ++item) {
    if (packing_.windows[item].empty()) verdict_ = Verdict::impossible;
    if (!tactics.guide) continue;
    const int buffer = packing_.chains[item][0];
    const int bank = static_cast<int>(tactics.guide->bank[buffer]);
    const Bytes offset = tactics.guide->offset[buffer];
    guide.push_back(offset < space.capacity(bank) ? space.address(bank, offset) : kNone);
  }
  if (verdict_ == Verdict::impossible) return;
  if (tactics.pruning & kSpanning) ground_spanning_items(packing_, effort);
  search_.emplace(packing_, instance.potentials, tactics.pruning, std::move(guide), random.next(),
                  effort);
}

Verdict Attempt::run(Effort& effort) {
  if (verdict_ != Verdict::unknown) return verdict_;
  if (search_) {
    verdict_ = search_->run(effort);
    if (verdict_ == Verdict::fits) addresses_ = search_->addresses();
    if (verdict_ != Verdict::impossible || search_->exact()) return verdict_;
    search_.reset();
  }
  return verdict_ = interlock(packing_, addresses_, effort);
}

}  // namespace memplan
