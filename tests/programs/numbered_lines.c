// Prints "NAME NUMBER" lines without end, the odd ones to stderr. NAME is that of a new file in the current
// directory, which holds the count of lines written however the process ends.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int main(void) {
  char name[] = "count-XXXXXX";
  const int file = mkstemp(name);
  if (file < 0 || ftruncate(file, sizeof(uint64_t)) < 0) return 1;
  volatile uint64_t* count = mmap(NULL, sizeof *count, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (count == MAP_FAILED) return 1;
  for (int number = 0;; *count = ++number) {
    if (dprintf(1 + number % 2, "%s %d\n", name, number) < 0) return 1;
    if (number % 4 == 0) usleep(20000);
  }
}
