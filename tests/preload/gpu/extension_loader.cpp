// Loads the library that it is given, and runs it. See extension.cpp.

#include <dlfcn.h>

#include <cstdio>

int main(int count, char** arguments) {
  void* library = count == 2 ? dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL) : nullptr;
  if (library == nullptr) {
    std::fprintf(stderr, "no library was loaded: %s\n", dlerror());
    return 1;
  }
  reinterpret_cast<void (*)()>(dlsym(library, "RunExtension"))();
}
