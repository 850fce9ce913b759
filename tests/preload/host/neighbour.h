/* A library that starts before a preloaded one, and ends after it. */
#ifndef FOREBAY_TESTS_PRELOAD_HOST_NEIGHBOUR_H_
#define FOREBAY_TESTS_PRELOAD_HOST_NEIGHBOUR_H_

/* Takes a large block from calloc, checks it, and fills it. */
char* TakeLargeBlock(void);
/* Checks that it is still filled. */
void FreeLargeBlock(char* block);
void UseLargeBlock(void);

/* Uses a large block if the environment variable WHEN names this moment. */
void Reach(const char* moment);

/* The next definition of a function after this library's own, from dlsym(RTLD_NEXT). */
void* FindAfterNeighbour(const char* name);

#endif /* FOREBAY_TESTS_PRELOAD_HOST_NEIGHBOUR_H_ */
