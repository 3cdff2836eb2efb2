// Writes what it was started with to a new file in $REPORTS, then waits to be stopped.
// The file holds NUL-ended fields: uid, gid, umask, directory, the count of arguments, those, the
// environment.
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

int main(int count, char** arguments) {
  char draft[4096];
  char path[4096];
  char here[4096];
  const char* reports = getenv("REPORTS");
  if (reports == NULL || getcwd(here, sizeof here) == NULL) return 1;
  snprintf(draft, sizeof draft, "%s/%d.draft", reports, getpid());
  snprintf(path, sizeof path, "%s/%d.report", reports, getpid());
  const mode_t mask = umask(022);
  FILE* file = fopen(draft, "w");
  if (file == NULL) return 1;
  fprintf(file, "%u%c%u%c%o%c%s%c%d%c", getuid(), 0, getgid(), 0, mask, 0, here, 0, count, 0);
  for (char** item = arguments; *item != NULL; ++item) fprintf(file, "%s%c", *item, 0);
  for (char** item = environ; *item != NULL; ++item) fprintf(file, "%s%c", *item, 0);
  if (fclose(file) != 0 || rename(draft, path) != 0) return 1;
  // Waiting on a listener is what makes a FastCGI program ready.
  struct stat input;
  if (fstat(0, &input) == 0 && S_ISSOCK(input.st_mode)) poll(&(struct pollfd){0, POLLIN, 0}, 1, -1);
  pause();
  return 0;
}
