#if defined(__cplusplus) && defined(__has_include)
#if __has_include("tensorflow/lite/micro/micro_allocator.h")
#include <stddef.h>
#include <stdint.h>

#include "tensorflow/lite/micro/memory_planner/micro_memory_planner.h"
#include "tensorflow/lite/micro/micro_allocator.h"

/* Puts each tensor in its bank. Give it {{ PREFIX }}_BANK_id_SIZE bytes in each, aligned as the
 * arena is, and keep it for as long as the interpreter:
 *
 *     static {{ prefix }}_planner planner({{ banks | join(", ") }});
 *     static tflite::MicroInterpreter interpreter(model, resolver, planner.CreateAllocator());
 *
 * AllocateTensors fails if a bank is misaligned, or the model is not the one that was planned.
 * Nothing is marked `override`, since older runtimes lack some of the methods. */
class {{ prefix }}_planner : public tflite::MicroMemoryPlanner {
  public:
    {{ prefix }}_planner({% for name in banks %}void *bank_{{ name }}{{ ", " if not loop.last }}{% endfor %})
        : banks_{ {%- for name in banks %}static_cast<uint8_t *>(bank_{{ name }}){{ ", " if not loop.last }}{% endfor %}} {}

    tflite::MicroAllocator *CreateAllocator() {
        return tflite::MicroAllocator::Create(banks_[kArena], {{ PREFIX }}_ARENA_SIZE, this);
    }

    /* The runtime lends memory, and then describes each tensor and each request for scratch. */
    TfLiteStatus Init(unsigned char *memory, int bytes) {
        offsets_ = static_cast<int *>(static_cast<void *>(memory));
        room_ = bytes / static_cast<int>(sizeof(int));
        count_ = 0;
        first_ = -1;
        floor_ = end_ = top_ = {{ banked.peaks[banked.arena_bank] }};
        return kTfLiteOk;
    }
    TfLiteStatus AddBuffer(int size, int first, int last) {
        if (count_ >= kTensors) return AddScratch(size, first, last);
        const Slot &slot = Slots()[count_];
        if (size != slot.size || first < slot.first || last > slot.last) return kTfLiteError;
        return Place(slot.bank, slot.offset);
    }
    TfLiteStatus AddBuffer(int size, int first, int last, int) {
        return count_ < kTensors ? AddBuffer(size, first, last) : kTfLiteError;
    }
    TfLiteStatus GetOffsetForBuffer(int index, int *offset) {
        if (count_ < kTensors || index >= count_) return kTfLiteError;
        *offset = offsets_[index];
        return kTfLiteOk;
    }
    size_t GetMaximumMemorySize() { return static_cast<size_t>(top_); }
    int GetBufferCount() { return count_; }
    bool preserves_all_tensors() const { return false; }
    void operator delete(void *) {}

  private:
    struct Slot {
        int32_t size, first, last, bank, offset;
    };
    static constexpr int kArena = {{ banked.arena_bank }};
    static constexpr int kTensors = {{ banked.tensors | length }};
    static constexpr int kSlots = {{ banked.tensors | length + scratch | length }};
    static constexpr int kMostSlots = {{ (banked.scratch.values() | map("length") | list + [1]) | max }}; /* for one operator's scratch */

    static const Slot *Slots() {
        static const Slot slots[] = {
{% for slot in banked.tensors + scratch %}
            { {{- slot | join(", ") }}},
{% endfor %}
            {0, 0, 0, 0, 0}
        };
        return slots;
    }

    /* A request takes the tightest of its operator's slots, or else lies above the plan. */
    TfLiteStatus AddScratch(int size, int first, int last) {
        if (first != first_) {
            for (int &each : used_) each = 0;
            first_ = first;
            end_ = floor_;
        }
        const Slot *best = nullptr;
        int *best_used = nullptr, *used = used_;
        for (const Slot *slot = Slots() + kTensors; slot != Slots() + kSlots; ++slot) {
            if (slot->first != first || slot->last < last) continue;
            const int spare = static_cast<int>(slot->size) - *used;
            if (spare >= size && (!best || spare < best->size - *best_used)) {
                best = slot;
                best_used = used;
            }
            ++used;
        }
        if (best) {
            *best_used += size;
            return Place(best->bank, best->offset + *best_used - size);
        }
        end_ = (first == last ? end_ : top_) + size;
        if (first != last) floor_ = end_;
        if (top_ < end_) top_ = end_;
        return Place(kArena, end_ - size);
    }

    /* The runtime adds an offset to the arena's address, so another bank is just far away. */
    TfLiteStatus Place(int32_t bank, int32_t offset) {
        const uintptr_t start = reinterpret_cast<uintptr_t>(banks_[bank]);
        const uintptr_t arena = reinterpret_cast<uintptr_t>(banks_[kArena]);
        const intptr_t distance = static_cast<intptr_t>(start + static_cast<uintptr_t>(offset) - arena);
        if (count_ >= room_ || (start | arena) % {{ PREFIX }}_ARENA_ALIGNMENT != 0) return kTfLiteError;
        offsets_[count_] = static_cast<int>(distance);
        return offsets_[count_++] == distance ? kTfLiteOk : kTfLiteError;
    }

    uint8_t *banks_[{{ banks | length }}];
    int *offsets_ = nullptr;
    int used_[kMostSlots] = {};
    int room_ = 0, count_ = 0, first_ = -1, floor_ = 0, end_ = 0, top_ = 0;
};
#endif
#endif
