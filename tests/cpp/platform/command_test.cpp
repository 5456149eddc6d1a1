#include "app/platform/command.h"

#include <gtest/gtest.h>

#include "app/platform/file_lock.h"
#include "app/platform/temporary_folder.h"
#include "app/text/quote.h"
#include "core/user_error.h"

namespace assay::platform {

TEST(RunCommand, PassesInputVariablesAndFolderAndCapturesBothStreams) {
  const TemporaryFolder folder;
  auto command = shell_command("cat; echo $WORD >&2; : > made; exit 3");
  command.directory = folder.path();
  command.environment = {{"WORD", "two"}};
  const auto completed = run_command(command, {.input = "one"});
  EXPECT_EQ(completed.output, "one");
  EXPECT_EQ(completed.errors, "two\n");
  EXPECT_EQ(completed.exit.code, 3);
  EXPECT_TRUE(std::filesystem::exists(folder.path() / "made"));
}

TEST(RunCommand, ATimeoutEndsTheCommand) {
  const auto completed = run_command(shell_command("sleep 600 & wait"), {.timeout_seconds = 0.1});
  EXPECT_TRUE(completed.timed_out);
  EXPECT_FALSE(completed.succeeded());
}

TEST(RunCommand, AMissingProgramIsTheUsersMistake) {
  EXPECT_THROW(run_command({.arguments = {"no-such-program-anywhere"}}), UserError);
}

TEST(RunCommand, QuotedWordsReachTheProgramUnchanged) {
  const auto line = text::shell_join({"printf", "[%s]", "it's", "", "$HOME `x` *", "a\nb"});
  EXPECT_EQ(run_command(shell_command(line)).output, "[it's][][$HOME `x` *][a\nb]");
}

TEST(FileLock, HasOneHolderAtATime) {
  const TemporaryFolder folder;
  {
    const FileLock first(folder.path() / "lock");
    EXPECT_TRUE(first.held());
    EXPECT_FALSE(FileLock(folder.path() / "lock").held());
  }
  EXPECT_TRUE(FileLock(folder.path() / "lock").held());
}

}  // namespace assay::platform
