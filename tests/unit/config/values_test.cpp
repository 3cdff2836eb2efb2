#include <csignal>
#include <ctime>

#include "config/cron.h"
#include "config/reference.h"
#include "config/units.h"
#include "scratch.h"

using namespace kume;
using namespace kume::config;
using namespace std::chrono_literals;

namespace {

// The next runs after a UTC time, as local `MM-DD HH:MM ZONE`.
Words runs(const char* zone, std::string_view expression, const char* after, int count) {
  ::setenv("TZ", zone, 1);
  tm time{};
  ::strptime(after, "%Y-%m-%d %H:%M:%S", &time);
  WallTime at = WallClock::from_time_t(::timegm(&time));
  Words found;
  for (int i = 0; i < count; ++i) {
    at = value_of(next_run(expression, at));
    const time_t instant = WallClock::to_time_t(at);
    char text[64];
    found.emplace_back(text, ::strftime(text, sizeof text, "%m-%d %H:%M %Z", ::localtime_r(&instant, &time)));
  }
  return found;
}

// In 2027, 02:00 becomes 03:00 on 28 March, and 03:00 becomes 02:00 on 31 October.
constexpr const char* kBerlin = "CET-1CEST,M3.5.0,M10.5.0/3";

const Environment kInherited = {{"A", "one two"}, {"EMPTY", ""}, {"NASTY", "a|b 'c"}, {"LC_ALL", "C"}};
const Environment kNothing;
const Variables kVariables{kInherited, kNothing, kNothing};

Result<Words> words(const std::string& line) { return arguments({.line = line}, kVariables); }

Result<Environment> dotenv(std::string_view text) {
  const Scratch scratch;
  return read_env_files({.env_files = {scratch.write(".env", text)}}, kInherited);
}

}  // namespace

TEST_CASE("durations need a unit") {
  CHECK(value_of(parse_duration("0")) == 0s);
  CHECK(value_of(parse_duration("1.5s")) == 1500ms);
  CHECK(value_of(parse_duration(" 1h 30m")) == 90min);
  CHECK(value_of(parse_duration("2 minutes")) == 2min);
  CHECK_HAS(error_of(parse_duration("30")), "30s or 30ms");
  for (const char* bad : {"", "s", "-1s", "1.5", "1,5s", "1m30", "1..2s", "1e9s", "99999999d", "1ms msec"}) {
    CHECK_FALSE(parse_duration(bad));
  }
  CHECK(duration_text(250ms) == "250ms");
  CHECK(duration_text(1500ms) == "1.5s");
  CHECK(duration_text(59999ms) == "1m");
  CHECK(duration_text(125s) == "2m5s");
  CHECK(duration_text(76h) == "3d4h");
}

TEST_CASE("sizes are decimal or binary") {
  CHECK(value_of(parse_size("64MB")) == 64'000'000);
  CHECK(value_of(parse_size("1.5 GiB")) == 3ULL << 29);
  CHECK(value_of(parse_size("64m")) == 64 << 20);
  CHECK(value_of(parse_size("4096")) == 4096);
  for (const char* bad : {"", "-1", "MB", "1.5", "1XB", "99999999999TB"}) CHECK_FALSE(parse_size(bad));
  CHECK(size_text(4'194'304) == "4.2MB");
  CHECK(size_text(999'999) == "1MB");
}

TEST_CASE("signals go by name or number") {
  for (int signal = 1; signal <= SIGRTMAX; ++signal) {
    if (signal < 32 || signal >= SIGRTMIN) CHECK(value_of(parse_signal(signal_name(signal))) == signal);
  }
  CHECK(value_of(parse_signal("term")) == SIGTERM);
  CHECK(value_of(parse_signal("9")) == SIGKILL);
  CHECK_HAS(error_of(parse_signal("TREM")), "did you mean \"TERM\"");
  for (const char* bad : {"", "0", "-9", "65", "SIG"}) CHECK_FALSE(parse_signal(bad));
}

TEST_CASE("cron fields") {
  const char* friday = "2027-01-01 00:00:00";
  CHECK(runs("UTC0", "*/20 * * * *", friday, 3) ==
        Words{"01-01 00:20 UTC", "01-01 00:40 UTC", "01-01 01:00 UTC"});
  CHECK(runs("UTC0", "5 9-17/4 * FEB mon", friday, 2) == Words{"02-01 09:05 UTC", "02-01 13:05 UTC"});
  CHECK(runs("UTC0", "0 0 * * sat-sun", friday, 3) ==
        Words{"01-02 00:00 UTC", "01-03 00:00 UTC", "01-09 00:00 UTC"});
  CHECK(runs("UTC0", "0 0 * * 7", friday, 1) == runs("UTC0", "@weekly", friday, 1));
  CHECK(runs("UTC0", "0 0 29 2 *", friday, 1) == Words{"02-29 00:00 UTC"});
  // With both day fields restricted either will do; if one starts with a star, both must hold.
  CHECK(runs("UTC0", "0 0 5 * 1", friday, 3) ==
        Words{"01-04 00:00 UTC", "01-05 00:00 UTC", "01-11 00:00 UTC"});
  CHECK(runs("UTC0", "0 0 */2 * 1", friday, 2) == Words{"01-11 00:00 UTC", "01-25 00:00 UTC"});
  for (const char* bad : {"", "* * * *", "* * * * * *", "60 * * * *", "*/0 * * * *", "5-1 * * * *",
                          "0 0 30 2 *", "1,,2 * * * *", "0 0 * * mo", "@reboot", "@dayly"}) {
    CHECK_FALSE(next_run(bad, WallClock::now()));
  }
}

TEST_CASE("cron across daylight-saving changes") {
  const char* spring = "2027-03-28 00:20:00";
  CHECK(runs(kBerlin, "30 2 * * *", spring, 2) == Words{"03-28 03:00 CEST", "03-29 02:30 CEST"});
  CHECK(runs(kBerlin, "30 2 * * *", "2027-03-28 00:59:59", 1) == Words{"03-28 03:00 CEST"});
  CHECK(runs(kBerlin, "0,30 2,3 * * *", spring, 2) == Words{"03-28 03:00 CEST", "03-28 03:30 CEST"});
  CHECK(runs(kBerlin, "30 * * * *", spring, 2) == Words{"03-28 01:30 CET", "03-28 03:30 CEST"});
  const char* autumn = "2027-10-31 00:00:00";
  CHECK(runs(kBerlin, "30 2 * * *", autumn, 2) == Words{"10-31 02:30 CEST", "11-01 02:30 CET"});
  CHECK(runs(kBerlin, "30 2 * * *", "2027-10-31 01:10:00", 1) == Words{"11-01 02:30 CET"});
  CHECK(runs(kBerlin, "*/30 * * * *", autumn, 4) ==
        Words{"10-31 02:30 CEST", "10-31 02:00 CET", "10-31 02:30 CET", "10-31 03:00 CET"});
  CHECK(runs(kBerlin, "@yearly", spring, 1) == Words{"01-01 00:00 CET"});
}

TEST_CASE("templates expand once") {
  CHECK(value_of(expand("${A}|$$|$${A}|$A|$|100%", kVariables)) == "one two|$|${A}|$A|$|100%");
  CHECK(value_of(expand("${EMPTY:-x}${NO:-${NOR:-y}}${A:-${NO}}${EMPTY}", kVariables)) == "xyone two");
  const Environment files = {{"A", "${EMPTY}$$"}};
  CHECK(value_of(expand("${A}", {kInherited, files, kNothing})) == "${EMPTY}$$");
  CHECK_HAS(error_of(expand("${NO}", kVariables)), "NO is not set");
  for (const char* bad : {"${A", "${}", "${A-x}", "${1}"}) CHECK_FALSE(expand(bad, kVariables));
}

TEST_CASE("a command string splits as in a shell") {
  CHECK(value_of(words(R"(a  'b c' "d \" \n" e\ f '' #g x=1 '|' \;)")) ==
        Words{"a", "b c", "d \" \\n", "e f", "", "#g", "x=1", "|", ";"});
  CHECK(value_of(words("a \\\n b\nc\n")) == Words{"a", "b", "c"});
  CHECK(value_of(words("x ${A} \"${A}\" '${A}' ${EMPTY}")) == Words{"x", "one", "two", "one two", "one two"});
  CHECK(value_of(words("x ${NASTY}")) == Words{"x", "a|b", "'c"});
  for (const char* line : {"a | b", "a&&b", "a; b", "a >log", "a 2>&1", "a &", "A=1 b", "a $(b)", "a `b`"}) {
    CHECK_HAS(error_of(words(line)), "shell: true");
  }
  CHECK_FALSE(words("a 'b"));
  CHECK_FALSE(words("${EMPTY}"));
  CHECK(value_of(arguments({.words = {"${A}", "|"}}, kVariables)) == Words{"one two", "|"});
  CHECK(value_of(arguments({.line = "a $$ ${NO}", .shell = true}, kVariables)) ==
        Words{"/bin/sh", "-c", "a $$ ${NO}"});
}

TEST_CASE("the environment's layers") {
  const Environment inherited = {{"LC_ALL", "C"}, {"SECRET", "s"}, {"LISTEN_FDS", "1"}};
  const Environment files = {{"PORT", "1"}, {"KUME_WORKER", "9"}, {"HOME", "/file"}, {"B", "file"}};
  const Environment provided = {{"PORT", "80"}, {"KUME_WORKER", "0"}, {"HOME", "/user"}};
  const Variables variables{inherited, files, provided};
  CHECK(value_of(environment({.inherit_env = Words{"LC_*"}, .env = {{"B", "${SECRET}"}}}, variables)) ==
        Environment{{"LC_ALL", "C"}, {"PORT", "80"}, {"KUME_WORKER", "0"}, {"HOME", "/file"}, {"B", "s"}});
  CHECK(value_of(environment({.env = {{"PORT", "2"}}}, variables)).at("PORT") == "2");
  CHECK_FALSE(value_of(environment({}, variables)).contains("LISTEN_FDS"));
  CHECK(value_of(environment({}, {inherited, files, kNothing})).at("PORT") == "1");
}

TEST_CASE("env files as people write them") {
  const std::string text = R"(# comment
export PLAIN = a b  # comment
HASH=a#b
NOTHING= # comment
SINGLE='${A} $$ \n # x' # comment
DOUBLE="${A}\n\"\$\${A} \d $$"
KEY="line 1
line 2"
JSON={"a": "b=c"}
  INDENTED=${HASH}$HASH
export PLAIN
HASH=later)";
  const Environment expected = {{"PLAIN", "a b"},
                                {"HASH", "later"},
                                {"NOTHING", ""},
                                {"SINGLE", "${A} $$ \\n # x"},
                                {"DOUBLE", "one two\n\"$${A} \\d $$"},
                                {"KEY", "line 1\nline 2"},
                                {"JSON", R"({"a": "b=c"})"},
                                {"INDENTED", "a#b$HASH"}};
  CHECK(value_of(dotenv(text)) == expected);
  CHECK(value_of(dotenv("\xEF\xBB\xBF" + replace_all(text, "\n", "\r\n") + "\r\n")) == expected);

  const std::string errors = error_of(dotenv("hunter2\nA='x'hunter2\nB=${NO}\nC=\"hunter2\n"));
  for (const char* part : {".env:1:1: expected NAME=value", ".env:2:1: A: text follows",
                           ".env:3:1: B: the variable NO", ".env:4:1: C: the quote"}) {
    CHECK_HAS(errors, part);
  }
  CHECK(errors.find("hunter2") == std::string::npos);

  std::string doubling = "A=xx\n";
  for (int i = 0; i < 64; ++i) doubling += "A=${A}${A}\n";
  CHECK_HAS(error_of(dotenv(doubling)), "limit");
}

TEST_CASE("env files as dotenv reads them") {
  const std::string text = R"(; a comment
  ;OFF=1
PASSWORD=pa$$w0rd$$$ ; kept
QUOTED="pa$$w0rd$"
OPEN=x${y
TICKS=`it's "so" ${A}` # comment
TICK=`a` b
COLON: a=b
ESCAPED=$${A}
DEFAULT=${NO:-a$$b}
)";
  CHECK(value_of(dotenv(text)) == Environment{{"PASSWORD", "pa$$w0rd$$$ ; kept"},
                                              {"QUOTED", "pa$$w0rd$"},
                                              {"OPEN", "x${y"},
                                              {"TICKS", "it's \"so\" ${A}"},
                                              {"TICK", "`a` b"},
                                              {"COLON", "a=b"},
                                              {"ESCAPED", "${A}"},
                                              {"DEFAULT", "a$$b"}});
}

TEST_CASE("quotes group the words of a variable that is to be split") {
  const auto split_value = [](const char* value, const char* line = "app x${V:split}y") {
    return arguments({.line = line}, {{{"V", value}}, kNothing, kNothing});
  };
  CHECK(value_of(split_value(R"(--name="two words" '' a\ b "\"\d" | $A ${A})")) ==
        Words{"app", "x--name=two words", "", "a b", "\"\\d", "|", "$A", "${A}y"});
  CHECK_HAS(error_of(split_value("it's")), "V leaves a quote open");
  CHECK_HAS(error_of(split_value("a", "app '${V:split}'")), "outside quotes");
}

TEST_CASE("the published schema and reference are the declared ones") {
  INFO("regenerate them with `supervisor schema` and `supervisor schema --markdown`");
  CHECK(value_of(read_file(KUME_SOURCE_DIR "/conf/kume.schema.json")) == json_schema());
  const std::string page = value_of(read_file(KUME_SOURCE_DIR "/docs/reference/configuration.md"));
  CHECK(page.ends_with(reference_markdown()));
}
