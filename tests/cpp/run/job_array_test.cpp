#include "app/cluster/job_array.h"

#include <gmock/gmock.h>

#include <cstdlib>

#include "app/formats/text_file.h"
#include "app/platform/system.h"
#include "app/platform/temporary_folder.h"

namespace assay::cluster {

// Real Slurm has a second cluster only with an accounting database, so scripts stand in for it.
TEST(JobArray, AJobIsFollowedAndCancelledOnTheClusterThatTookIt) {
  const platform::TemporaryFolder folder;
  const auto stand_in = [&](const char* name, const std::string& script) {
    replace_file(folder.path() / name, "#!/bin/sh\n" + script);
    permissions(folder.path() / name, std::filesystem::perms::owner_all);
  };
  stand_in("sbatch", "cat >/dev/null; echo '7;far'");
  stand_in("squeue", R"([ "$1" != --clusters=far ] || printf 'CLUSTER: far\n2\n')");
  stand_in("scancel", R"(echo "$@" > "$0.txt")");
  const std::string path = platform::environment_variable("PATH");
  setenv("PATH", (folder.path().string() + ":" + path).c_str(), 1);
  EXPECT_THAT(JobArray("", {1, 2}, "output", {}).newly_ended(), testing::ElementsAre(1));
  setenv("PATH", path.c_str(), 1);
  EXPECT_EQ(read_text_file(folder.path() / "scancel.txt").text, "--clusters=far 7\n");
}

}  // namespace assay::cluster
