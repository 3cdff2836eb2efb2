#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include "common/fd.h"
#include "common/result.h"

namespace kume {

// The whole file; an error if it is longer than `limit` bytes. Never waits for a FIFO's writer.
Result<std::string> read_file(const std::string& path, size_t limit = size_t{1} << 20);

// Writes all of `bytes` to a blocking descriptor.
Result<> write_all(int fd, std::string_view bytes);

// Replaces the file in one step, so that a reader sees the old content or the new.
Result<> replace_file(const std::string& path, std::string_view content, mode_t mode);

// The same, and the new content outlasts a power cut.
Result<> replace_file_durably(const std::string& path, std::string_view content, mode_t mode);
// Makes the file's name outlast a power cut.
Result<> sync_directory_of(const std::string& path);

// A file with no name, to be read from its start.
Result<Fd> memory_file(std::string_view content = {});

// Whether the path leads to anything. If not, errno says why.
bool path_exists(const std::string& path);

// With all its symlinks resolved; empty, with errno set, if it leads nowhere.
std::string real_path(const std::string& path);
// With all but its last part resolved.
std::string with_real_parent(const std::string& path);

// Whether the path leads to the open file.
bool is_same_file(int fd, const std::string& path);

// `mkdir -p`. The last directory gets `mode`, and missing parents 0755.
Result<> make_directories(const std::string& path, mode_t mode);

}  // namespace kume
