from toolcall_docker_tool._engine.output import outcomes

BUILDKIT = """\
#0 building with "default" instance using docker driver

#1 [app internal] load build definition from Dockerfile
#1 DONE 0.0s

#4 [app 2/3] RUN echo chatter
#4 0.201 chatter
#4 DONE 0.3s

#5 [app 3/3] RUN make
#5 0.310 main.c:3: no such type
#5 ERROR: process "/bin/sh -c make" did not complete successfully: exit code: 2
something that we have never seen
"""


def test_only_the_failing_buildkit_step_and_unknown_lines_stay():
    assert outcomes(BUILDKIT) == BUILDKIT[BUILDKIT.index("#5 [") :]


def test_a_pull_is_reduced_and_an_error_is_not():
    pull = " Image db Pulling \n 0123456789ab Downloading 1MB\n Image db Pulled \n"
    error = " Container a-1 Error response from daemon: port is already allocated \n"
    assert outcomes(pull + error) == f"Image db Pulled\n{error}"
