#include <fcntl.h>
#include <unistd.h>

#include "cli/actions.h"
#include "cli/output.h"
#include "common/file.h"
#include "config/source.h"
#include "import/import.h"

namespace kume::cli {

ExitStatus init(const Arguments& arguments) {
  const std::string path =
      os::absolute_path(arguments.config_option.empty() ? "kume.yaml" : arguments.config_option);
  const auto refuse = [&] {
    return fail(ExitStatus::bad_input, path + " exists already, and init overwrites nothing");
  };
  if (::faccessat(AT_FDCWD, path.c_str(), F_OK, AT_SYMLINK_NOFOLLOW) == 0) return refuse();
  const Result<importer::Imported> made = importer::import_project(config::directory_of(path), arguments.env);
  if (!made) return fail(ExitStatus::bad_input, made.error().message);

  // Another manager's file may have brought secrets with it.
  const bool has_variables = made->yaml.find("  env:\n") != std::string::npos;
  const Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, has_variables ? 0600 : 0666));
  if (!file)
    return errno == EEXIST ? refuse()
                           : fail(ExitStatus::failed, errno_error("cannot create {}", path).message);
  if (const Result<> written = write_all(file.get(), made->yaml); !written) {
    ::unlink(path.c_str());
    return fail(ExitStatus::failed, fmt::format("{}: {}", path, written.error().message));
  }
  const std::string option = arguments.config_option.empty() ? "" : " -c " + arguments.config_option;
  print(safe_lines(
      fmt::format("Wrote {}. Read it, then start it with `{}{}`.\n", path, program_name(), option)));
  for (const std::string& note : made->notes) print_stderr("note: " + note);
  return ExitStatus::ok;
}

}  // namespace kume::cli
