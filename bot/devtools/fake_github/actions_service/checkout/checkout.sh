# Fetches a commit from the fake GitHub. In a container, or without git, it copies the files of the
# event's commit, which came with this action.
set -eu
repository=${CHECKOUT_REPOSITORY:-$GITHUB_REPOSITORY}
own=HEAD
[ "$repository" != "$GITHUB_REPOSITORY" ] || own=$GITHUB_SHA
ref=${CHECKOUT_REF:-$own}
mkdir -p "$GITHUB_WORKSPACE/$CHECKOUT_PATH"
cd "$GITHUB_WORKSPACE/$CHECKOUT_PATH"

if [ -z "$CHECKOUT_CONTAINER" ] && command -v git >/dev/null; then
    basic=$(printf 'x-access-token:%s' "$CHECKOUT_TOKEN" | base64 | tr -d '\n')
    depth=--depth=$CHECKOUT_DEPTH
    [ "$CHECKOUT_DEPTH" != 0 ] || depth=--tags
    git -c init.defaultBranch=main init --quiet
    git config remote.origin.url "$GITHUB_SERVER_URL/$repository"
    git config remote.origin.fetch '+refs/heads/*:refs/remotes/origin/*'
    git -c "http.extraHeader=Authorization: Basic $basic" fetch --quiet "$depth" origin "$ref"
    git checkout --quiet --force --detach FETCH_HEAD
elif [ "$ref" = "$GITHUB_SHA" ]; then
    cp -R "$GITHUB_ACTION_PATH/files/." .
else
    echo "::error::In a container or without git, only the event's commit can be checked out."
    exit 1
fi
echo "Checked out $repository at $ref"
