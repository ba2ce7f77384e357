"""npm's commands and flags, and which of them safe mode allows."""

from toolcall_command_executor.managers.npm import names

SCRIPTS = names("run test start stop restart")
INSTALLS = names(
    "install ci update uninstall dedupe find-dupes prune rebuild install-test install-ci-test"
)
REPORTS = names("ls ll explain outdated view search query sbom ping root prefix get")
# What these do depends on their operands.
MIXED = names("audit cache config fund init pkg version")
ALLOWED = (
    SCRIPTS
    | INSTALLS
    | REPORTS
    | MIXED
    | names("build pack approve-scripts deny-scripts install-scripts")
)
# Known only so that an abbreviation means here what it means to npm.
OTHERS = names("""
    access adduser bugs completion deprecate diff dist-tag docs doctor edit exec explore help
    help-search link login logout org owner patch profile publish repo set shrinkwrap stage star
    stars team token trust undeprecate unpublish unstar whoami
""")
USES_REGISTRY = INSTALLS | names("audit outdated view search query ping pack")

ALIASES = {
    alias: command
    for command, aliases in {
        "adduser": "add-user",
        "bugs": "issues",
        "ci": "clean-install ic install-clean isntall-clean",
        "config": "c",
        "dedupe": "ddp",
        "dist-tag": "dist-tags",
        "docs": "home",
        "exec": "x",
        "explain": "why",
        "help": "hlep",
        "init": "create innit",
        "install": "add i in ins inst insta instal isnt isnta isntal isntall",
        "install-ci-test": "cit clean-install-test sit",
        "install-test": "it",
        "link": "ln",
        "ll": "la",
        "ls": "list",
        "org": "ogr",
        "owner": "author",
        "rebuild": "rb",
        "run": "run-script rum urn",
        "search": "find s se",
        "test": "t tst",
        "uninstall": "unlink remove rm r un",
        "update": "u up upgrade udpate",
        "version": "verison",
        "view": "info show v",
    }.items()
    for alias in aliases.split()
}

SWITCHES = names("""
    all allow-same-version allow-scripts-pending allow-scripts-pin audit bin-links color
    description dev dry-run engine-strict expect-results force foreground-scripts
    format-package-lock fund git-tag-version if-present ignore-scripts include-workspace-root
    init-private install-links json legacy-peer-deps link long offline
    omit-lockfile-registry-resolved optional package-lock package-lock-only parseable
    prefer-dedupe prefer-offline prefer-online production progress save save-bundle save-dev
    save-exact save-optional save-peer save-prod strict-peer-deps unicode update-notifier usage
    version versions workspaces workspaces-update yes
""")
OPTIONS = names("""
    allow-directory allow-file allow-git allow-remote audit-level before cpu depth
    expect-result-count fetch-retries fetch-timeout include init-author-email init-author-name
    init-author-url init-license init-type init-version install-strategy libc lockfile-version
    loglevel min-release-age omit only os pack-destination preid save-prefix sbom-format sbom-type
    scope searchlimit tag workspace
""")
# Includes those of refused flags, so that a refusal can say what was meant.
SHORTHANDS = {
    "?": "usage",
    "B": "save-bundle",
    "C": "prefix",
    "D": "save-dev",
    "E": "save-exact",
    "H": "usage",
    "L": "location",
    "O": "save-optional",
    "P": "save-prod",
    "S": "save",
    "a": "all",
    "c": "call",
    "d": "loglevel=info",
    "dd": "loglevel=verbose",
    "ddd": "loglevel=silly",
    "desc": "description",
    "f": "force",
    "g": "global",
    "h": "usage",
    "help": "usage",
    "iwr": "include-workspace-root",
    "l": "long",
    "m": "message",
    "n": "no-yes",
    "no": "no-yes",
    "p": "parseable",
    "porcelain": "parseable",
    "prod": "production",
    "q": "loglevel=warn",
    "quiet": "loglevel=warn",
    "reg": "registry",
    "s": "loglevel=silent",
    "silent": "loglevel=silent",
    "v": "version",
    "verbose": "loglevel=verbose",
    "w": "workspace",
    "ws": "workspaces",
    "y": "yes",
}
