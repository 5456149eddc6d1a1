// The vocabulary of formulas-inl.h as SIMD vectors; Highway itself supplies the capitalised operations.
// No include guard: it is included inside the namespace of each Highway target.

namespace hn = hwy::HWY_NAMESPACE;

using Reals = hn::ScalableTag<double>;
using Words = hn::ScalableTag<std::uint32_t>;
using Real = hn::Vec<Reals>;
using Mask = hn::Mask<Reals>;
using Word = hn::Vec<Words>;

inline constexpr int kLanes = static_cast<int>(hn::MaxLanes(Reals()));

#undef ASSAY_FORMULA
#define ASSAY_FORMULA HWY_INLINE HWY_MAYBE_UNUSED

ASSAY_FORMULA Real splat(double x) { return hn::Set(Reals(), x); }
ASSAY_FORMULA Word splat_word(std::uint32_t x) { return hn::Set(Words(), x); }
ASSAY_FORMULA Real load(const double* from) { return hn::LoadU(Reals(), from); }
ASSAY_FORMULA void store(Real x, double* to) { hn::StoreU(x, Reals(), to); }
ASSAY_FORMULA bool all_of(Mask mask) { return hn::AllTrue(Reals(), mask); }
ASSAY_FORMULA double sum_of(Real x) { return hn::GetLane(hn::SumOfLanes(Reals(), x)); }
ASSAY_FORMULA double max_of(Real x) { return hn::GetLane(hn::MaxOfLanes(Reals(), x)); }
ASSAY_FORMULA Real inverse_root(Real x) { return splat(1) / hn::Sqrt(x); }

// Infinity's bits are the exponent field.
ASSAY_FORMULA Real power_of_two_below(Real x) { return hn::And(x, splat(INFINITY)); }

// The power of two that brings x into [2, 4).
ASSAY_FORMULA Real scale_to_small(Real x) { return hn::AndNot(x, splat(INFINITY)); }
