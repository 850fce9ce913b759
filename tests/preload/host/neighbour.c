#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier,readability-identifier-naming) */
#include "tests/preload/host/neighbour.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { kBytes = 2 << 20 };

static void CheckAllAre(const char* block, char value) {
  if (block[0] != value || memcmp(block, block + 1, kBytes - 1) != 0) abort();
}

char* TakeLargeBlock(void) {
  char* const block = calloc(kBytes, 1);
  CheckAllAre(block, 0);
  return memset(block, 1, kBytes);
}

void FreeLargeBlock(char* block) {
  CheckAllAre(block, 1);
  free(block);
}

void UseLargeBlock(void) { FreeLargeBlock(TakeLargeBlock()); }

void Reach(const char* moment) {
  const char* const when = getenv("WHEN");
  if (when != NULL && strstr(when, moment) != NULL) UseLargeBlock();
}

void* FindAfterNeighbour(const char* name) { return dlsym(RTLD_NEXT, name); }

/* These are registered before Forebay's, so they run while it holds its locks. */
static void BeforeFork(void) { Reach("fork-prepare"); }
static void InParent(void) { Reach("fork-parent"); }
static void InChild(void) { Reach("fork-child"); }

/* A handler that the last destructor registers runs when every library has ended. */
static void AfterAll(int status, void* unused) {
  (void)status, (void)unused;
  Reach("after-all");
}

__attribute__((constructor)) static void Start(void) {
  pthread_atfork(BeforeFork, InParent, InChild);
  Reach("constructor");
}

__attribute__((destructor)) static void End(void) {
  Reach("destructor");
  on_exit(AfterAll, NULL);
}
