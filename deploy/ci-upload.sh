#!/bin/sh
# A CI step. Run it after the build and before stripping, while the sources are still there:
#
#   SYMSERVER_SERVER=https://symbols.example.org deploy/ci-upload.sh build/ dist/*.deb
#
# Keep SYMSERVER_TOKEN among the CI system's secrets. It needs the upload scope.
set -eu

: "${SYMSERVER_SERVER:?set it to the URL of the symbol server}"
: "${SYMSERVER_TOKEN:?set it to a token with the upload scope}"

# A failure fails the job: a release whose symbols were lost cannot be debugged later.
exec symserver upload --server "$SYMSERVER_SERVER" --sources "$@"
