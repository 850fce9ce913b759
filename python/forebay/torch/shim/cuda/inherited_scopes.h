// Carries a thread's scopes, such as pool.use() and tag(), to the threads that work for it.
//
// The backward pass runs on autograd's own threads, which are in no scope. But PyTorch copies its
// thread-local state to them from the thread that called backward(), as it does for futures and
// forks. So each thread keeps its scopes in that state too, and an allocation that finds another
// thread's scopes there is made inside them.
//
// A function of the backward pass cannot allow overflow where its caller has forbidden it.
#pragma once

#include <ATen/ThreadLocalPythonObjects.h>

#include <atomic>
#include <memory>
#include <string>
#include <thread>

#include "common.h"
#include "forebay/overflow.h"
#include "forebay/scopes.h"

namespace forebay::shim {

// While one exists, this thread is in the scopes that it has inherited.
class InheritedScopes {
 public:
  // Call it whenever this thread's own scopes have changed.
  static void Bequeath() {
    std::shared_ptr<Bequest> inherited = Current();
    if (inherited != nullptr && inherited->is_own()) inherited = inherited->outer;
    const auto own = std::make_shared<Bequest>(inherited);
    State::set(kKey, own->is_empty() ? inherited : own);
  }

  // False if no thread is in a scope.
  static bool may_be_any() { return Bequest::count.load(std::memory_order_relaxed) > 0; }

  InheritedScopes() {
    if (may_be_any()) [[unlikely]] {
      Enter();
    }
  }
  InheritedScopes(const InheritedScopes&) = delete;
  InheritedScopes& operator=(const InheritedScopes&) = delete;
  ~InheritedScopes() {
    if (entered_ != nullptr) [[unlikely]] {
      Leave();
    }
  }

 private:
  using State = at::impl::ThreadLocalPythonObjects;

  // That is the one part of the state that can be set and cleared in any order. It holds wrappers
  // of Python objects, and one that wraps none never touches the interpreter.
  struct Bequest : c10::SafePyObject {
    explicit Bequest(std::shared_ptr<Bequest> inherited)
        : SafePyObject(nullptr, nullptr), outer(std::move(inherited)) {
      Check(forebay_inherited_scope(&scope));
      forebay_allow_overflow(1, &may_overflow);
      forebay_allow_overflow(may_overflow, nullptr);
      ++count;
    }
    Bequest(const Bequest&) = delete;
    Bequest& operator=(const Bequest&) = delete;
    ~Bequest() {
      --count;
      forebay_scope_destroy(scope);
    }

    bool is_empty() const { return scope == nullptr && may_overflow != 0; }
    bool is_own() const { return thread == std::this_thread::get_id(); }

    static inline std::atomic<int> count{0};
    const std::shared_ptr<Bequest> outer;  // what its thread had inherited in turn
    const std::thread::id thread = std::this_thread::get_id();
    forebay_scope* scope = nullptr;
    int32_t may_overflow = 1;
  };

  static std::shared_ptr<Bequest> Current() {
    return State::contains(kKey) ? std::static_pointer_cast<Bequest>(State::get(kKey)) : nullptr;
  }

  // Returns whether all of them allow overflow.
  static bool Attach(const Bequest& bequest) {
    const bool outer_allows = bequest.outer == nullptr || Attach(*bequest.outer);
    if (bequest.scope != nullptr) WarnUnless(forebay_scope_attach(bequest.scope));
    return outer_allows && bequest.may_overflow != 0;
  }

  [[gnu::noinline]] void Enter() {
    std::shared_ptr<Bequest> bequest = Current();
    if (bequest == nullptr || (bequest->is_own() && bequest->outer == nullptr)) return;
    entered_ = std::move(bequest);
    const bool allowed = Attach(*entered_);
    forebay_allow_overflow(0, &could_overflow_);
    forebay_allow_overflow(allowed ? could_overflow_ : 0, nullptr);
  }

  [[gnu::noinline]] void Leave() {
    forebay_allow_overflow(could_overflow_, nullptr);
    for (const Bequest* each = entered_.get(); each != nullptr; each = each->outer.get()) {
      if (each->scope != nullptr) forebay_scope_detach(each->scope);
    }
  }

  static inline const std::string& kKey = *new std::string("forebay.scopes");  // outlives threads

  std::shared_ptr<Bequest> entered_;
  int32_t could_overflow_ = 1;
};

}  // namespace forebay::shim
