// For holding Forebay's declarations of a vendor's API against the vendor's header.
#pragma once

#include <cstddef>
#include <type_traits>

namespace forebay {

// Real<T> is T with each of our enums and structs replaced by the vendor's.
template <class T>
struct Counterpart : std::type_identity<T> {};
template <class T>
using Real = Counterpart<T>::type;
template <class T>
struct Counterpart<T*> : std::type_identity<Real<T>*> {};
template <class T>
struct Counterpart<const T> : std::type_identity<const Real<T>> {};
template <class Return, class... Parameters>
struct Counterpart<Return(Parameters...)> : std::type_identity<Real<Return>(Real<Parameters>...)> {
};

template <class Enum>
constexpr bool Same(Enum ours, Real<Enum> real) {
  return static_cast<unsigned>(ours) == static_cast<unsigned>(real);
}

}  // namespace forebay

// Directly in the namespace forebay.
#define SAME_TYPE(ours, real)                               \
  template <>                                               \
  struct Counterpart<ours> : std::type_identity<::real> {}; \
  static_assert(sizeof(ours) == sizeof(::real) && alignof(ours) == alignof(::real))

#define SAME_FIELD(type, ours, real)                                  \
  static_assert(offsetof(type, ours) == offsetof(Real<type>, real) && \
                std::is_same_v<Real<decltype(type{}.ours)>, decltype(Real<type>{}.real)>)
