#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "config/source.h"
#include "config/spec.h"

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv);
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace kume::fuzz {

// The targets. Each takes any bytes, and has a folder of its name in corpus/.
void api(std::string_view input);
void channel(std::string_view input);
void command(std::string_view input);
void configuration(std::string_view input);
void cron(std::string_view input);
void env_file(std::string_view input);
void framing(std::string_view input);
void haproxy(std::string_view input);
void log_lines(std::string_view input);
void messages(std::string_view input);
void notifications(std::string_view input);
void pm2(std::string_view input);
void procfile(std::string_view input);
void project(std::string_view input);
void records(std::string_view input);
void requests(std::string_view input);
void state(std::string_view input);
void supervisord(std::string_view input);
void unit(std::string_view input);
void values(std::string_view input);

// Aborts unless the property holds.
void require(bool holds, std::string_view property, std::string_view evidence = {});

// The input as if read from files/NAME. Nothing for bytes that `read_source` would refuse or rewrite.
std::optional<config::Source> as_source(std::string_view input, std::string_view name);
// Whether every line of it is UTF-8 that cannot drive a terminal.
bool is_printable(std::string_view text);
bool survives_handover(const config::Service& service);

// A directory that is deleted when the process ends.
const std::string& scratch();
// Writes a file below it, and gives its path.
std::string write_scratch(std::string_view name, std::string_view content);

// While one exists, our libraries see no file outside files/ and `scratch`, and resolve no host name.
struct Confinement {
  Confinement();
  ~Confinement();
};
// Aborts if the linker has left a way out of it.
void check_confinement();

}  // namespace kume::fuzz
