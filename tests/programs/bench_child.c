// The program that every manager runs in the benchmark. As soon as main begins, it appends its pid and the
// monotonic time to the file $BENCH_REPORT. It then writes $BENCH_LINES lines of 100 bytes,
// $BENCH_LINES_A_WRITE at a time, and a last line "the end"; then it waits to be killed.
// Settings come from the environment, so that runit and s6 need no shell script around it.
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { kLineSize = 100, kMostLinesAWrite = 640 };

static long setting(const char* name) {
  const char* text = getenv(name);
  return text ? strtol(text, NULL, 10) : 0;
}

static void write_all(int fd, const void* data, size_t size) {
  for (size_t done = 0; done < size;) {
    const ssize_t written = write(fd, (const char*)data + done, size - done);
    if (written < 0) {
      perror("bench_child: write");
      exit(1);
    }
    done += written;
  }
}

static void flood(long lines, long lines_a_write) {
  static char block[kMostLinesAWrite * kLineSize];
  if (lines_a_write < 1 || lines_a_write > kMostLinesAWrite) lines_a_write = kMostLinesAWrite;
  for (long i = 0; i < lines_a_write * kLineSize; ++i) {
    block[i] = (char)(i % kLineSize == kLineSize - 1 ? '\n' : 'a' + (i % 26));
  }
  for (; lines > 0; lines -= lines_a_write) {
    write_all(STDOUT_FILENO, block, (size_t)(lines < lines_a_write ? lines : lines_a_write) * kLineSize);
  }
  write_all(STDOUT_FILENO, "the end\n", strlen("the end\n"));
}

int main(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  const int64_t record[] = {getpid(), (now.tv_sec * INT64_C(1000000000)) + now.tv_nsec};
  const char* report = getenv("BENCH_REPORT");
  if (report) write_all(open(report, O_WRONLY | O_APPEND), record, sizeof record);

  const long lines = setting("BENCH_LINES");
  if (lines > 0) flood(lines, setting("BENCH_LINES_A_WRITE"));
  for (;;) pause();
}
