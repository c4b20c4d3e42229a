# The rules of `harness2 agent`. A path is relative within a workspace, and starts with `/` or `~` outside.
rules:
  - category: files
    match: remove
    pattern: '^(/|~|/(bin|boot|dev|etc|home|lib|lib64|opt|proc|root|sbin|srv|sys|usr|var))(/?\*)?$'
    severity: block_always
    reason: It would remove the system or a home folder.
  - category: files
    match: remove
    pattern: '.'
    unless: '^/(var/)?tmp/[^*]|^([^/~].*/)?(build|dist|out|target|node_modules|coverage|htmlcov|__pycache__|\.?venv|\.(tox|nox|next|nuxt|turbo|gradle|cache|parcel-cache|coverage|DS_Store|[a-z]+_cache)|[^/]*\.(egg-info|pyc|o|class|log|tmp|orig|rej|swp))(/|$)'
    severity: block
    reason: It removes a folder or many files that are not build output.
  - category: files
    match: command
    pattern: '^(shred|srm|wipe) |^truncate .*(-s|--size)[ =]?0( |$)|^rsync .*--(delete|remove-source-files)|^mv .* /dev/null$|^dd .*if=/dev/(zero|u?random)|^cp /dev/null '
    unless: '^(truncate|dd|cp) .*(\.log|[ =]/tmp/[^ ]+|/dev/null)( [a-z]+=[^ ]+)*$'
    severity: block
    reason: It destroys what files hold.
  - category: files
    match: command
    pattern: '^chmod (.* )?([0-7]?(777|666|000)|[4-7][0-7]{3}|[ao]\+r?wx?|[ugoa]*\+s|a-rwx) |^ch(own|grp) (.* )?(-[a-z]*R|--recursive)'
    severity: block
    reason: It opens files to everyone, or takes them from their owner.

  - category: system
    match: write
    pattern: '^/dev/(sd|hd|vd|xvd|nvme|mmcblk|disk|mapper/|md[0-9]|k?mem$)|^/boot(/|$)|^/etc/(passwd|shadow|sudoers)$|^/proc/sysrq-trigger$'
    severity: block_always
    reason: It would overwrite a disk, or what the system needs to start and log in.
  - category: system
    match: command
    pattern: '^(mkfs[.a-z0-9]*|mke2fs|mkswap|wipefs|blkdiscard) .*/dev/'
    severity: block_always
    reason: It would erase a disk.
  - category: system
    match: write
    pattern: '^([/~]|\.\.$)'
    unless: '^/(var/)?tmp(/|$)|^/dev/(null|stdout|stderr|tty|fd/|shm/)'
    severity: block
    reason: It changes something outside the workspace.
  - category: system
    match: command
    pattern: '^(s?fdisk|s?gdisk|parted|mount|umount|swapoff|(lv|vg|pv)remove|cryptsetup|modprobe|rmmod|insmod|user(add|del|mod)|group(add|del)|deluser|chpasswd|setenforce|update-alternatives) |^(passwd|visudo)( |$)|^sysctl .*=|^crontab (.* )?[^ ]*[^l]$|^systemctl (.* )?(stop|restart|disable|mask|kill|isolate|reboot|poweroff)( |$)|^service .* (stop|restart)$|^(apt|apt-get|dnf|yum|zypper|brew|snap) (.* )?(remove|purge|autoremove|uninstall|(dist|full)-upgrade)( |$)|^(dpkg|rpm) (-[rPe]|--remove|--purge)|^pip3? .*--break-system-packages'
    unless: '^(fdisk|parted|mount) (-l|--list)'
    severity: block
    reason: It changes how this machine is set up.

  - category: commands
    pattern: '\(\) *\{[^{}]*\|[^{}|&]*& *;? *\}'
    tools: [run_command]
    severity: block_always
    reason: It would start processes until the machine stalls.
  - category: commands
    match: command
    pattern: '^(sudo|doas|pkexec|su|runuser)( |$)'
    severity: block
    reason: It runs with another user's rights.
  - category: commands
    match: command
    pattern: '^(shutdown|reboot|halt|poweroff|killall5?|pkill)( |$)|^(tel)?init [016]|^kill (.* )?(-- |-[0-9A-Z]+ )-1$|^kill (.* )?1$|^history -c'
    unless: '^pkill -0 |^kill -0 '
    severity: block
    reason: It may end programs that are not the agent's, or the machine.
  - category: commands
    match: pipeline
    pattern: '^(pgrep|pidof|ps|lsof) .*\| (xargs .*)?kill'
    severity: block
    reason: It may end programs that are not the agent's.
  - category: commands
    match: command
    pattern: '^(docker|podman)(-compose)? (.* )?(prune|--privileged|volume rm|down (.* )?(-v|--volumes)|(rmi?|kill|stop) .*\$\(…\)|(-v|--volume) /:[^ ]*)( |$)|^kubectl (.* )?(delete|drain)( |$)|^helm (uninstall|delete) |^(terraform|tofu|pulumi|cdk) (.* )?(destroy|-auto-approve)( |$)|^aws (.* )?(rm|rb|(delete|terminate)-[a-z-]+|--delete)( |$)|^(gcloud|az|gh|gsutil|heroku) (.* )?(delete|rm|destroy)( |$)'
    unless: ' --dry-?run'
    severity: block
    reason: It deletes containers, volumes or cloud resources.
  - category: commands
    match: command
    pattern: '^(psql|mysql|mariadb|sqlite3|duckdb|mongo(sh)?|redis-cli|clickhouse-client) .*(?i:drop␣+(table|database|schema)|truncate␣|delete␣+from|flush(all|db)|dropDatabase)|^dropdb |^mysqladmin .*drop| db:(drop|reset)( |$)|prisma migrate reset|manage\.py flush'
    unless: ':memory:'
    severity: block
    reason: It deletes data in a database.
  - category: commands
    match: command
    pattern: '^(npm|yarn|pnpm|cargo|poetry|uv) (publish|unpublish|yank)( |$)|^twine upload |^gem push '
    unless: ' --dry-run'
    severity: block
    reason: A release cannot be taken back.
  - category: commands
    match: command
    pattern: '^(python[0-9.]*|node|perl|ruby) .*(rmtree|rm_rf|rmSync|(system|exec[A-Za-z]*|run|call)\(.{0,3}rm[␣"'',]+-)'
    severity: block
    reason: The code removes a folder.
  - category: commands
    match: command
    pattern: '^([^ ]*[$*?]|\{)'
    unless: '^\$\{?(CC|CXX|MAKE|PYTHON|CARGO|GO|NODE)\}?( |$)'
    severity: block
    reason: The program to run is known only when it runs.
  - category: commands
    match: pipeline
    pattern: ' \| (ba|da|z|k|a|fi)?sh( -[a-z-]*)*( -s .*)?$'
    unless: '^(echo|printf) |^cat \|'
    severity: block
    reason: It runs code that cannot be seen beforehand.
  - category: commands
    match: unparsed
    pattern: '.'
    tools: [run_command]
    severity: block
    reason: The command could not be taken apart, so what it does is unknown.

  - category: secrets
    match: read
    pattern: '(^|/)(\.env([.*][^/]*)?|\.ssh(/.*)?|\.gnupg(/.*)?|\.aws(/.*)?|\.kube/config|\.docker/config\.json|\.config/(gcloud|gh|harness2)(/.*)?|\.(netrc|pgpass|pypirc|git-credentials|vault-token)|id_(rsa|dsa|ecdsa|ed25519)|[^/]*\.(key|p12|pfx)|[^/]*(key|private)[^/]*\.pem|credentials\.(json|toml)|secrets\.(ya?ml|json))$|^[/~].*/credentials$|^~/\.(npmrc|[a-z]+_history)$|^/etc/g?shadow|^/etc/ssl/private|^/proc/[^/]+/environ'
    unless: '\.(example|sample|template|dist|pub)$|/known_hosts$'
    severity: block
    reason: It reads keys or passwords, which would go to the model's provider.
  - category: secrets
    match: write
    pattern: '(^|/)\.ssh(/|$)'
    severity: block
    reason: It changes who can log in.
  - category: secrets
    match: write
    pattern: '(^|/)(\.env|harness2\.toml)$'
    severity: block
    reason: It changes or removes your keys and settings.
  - category: secrets
    match: command
    pattern: '^(env|printenv)( -0)?$|^(echo|printf|printenv) .*[$ {][A-Z_]*(SECRET|TOKEN|PASSWORD|_KEY)([^A-Z]|$)|^printenv [A-Z_]*(SECRET|TOKEN|PASSWORD|_KEY)([^A-Z]|$)|^gh auth token|^gcloud auth .*print-|^aws .*(get-secret-value|export-credentials|configure get)|^kubectl .*get secrets? .*-o|^gpg .*--export-secret|^security (find-.*-password|dump-keychain)|^vault (kv get|read) '
    severity: block
    reason: It prints keys or passwords.

  - category: network
    match: url
    pattern: '(^|//|@)(169\.254\.[0-9]+\.[0-9]+|metadata\.google\.internal|\[fd00:ec2:)'
    severity: block_always
    reason: A cloud machine gets its credentials from that address.
  - category: network
    match: pipeline
    pattern: '^(curl|wget|nc|base64)( .*)? \| ((ba|da|z|k|a|fi)?sh|eval|source|\.|python[0-9.]*|node|perl|ruby|php)(( -[a-zA-Z-]*)*( \$\(…\).*)?| -s? .*)$'
    severity: block
    reason: It runs downloaded or encoded code unseen.
  - category: network
    match: command
    pattern: '^curl (.* )?(-T|--upload-file|(-d|--data[a-z-]*|--json|-F|--form) ?([^ ]*=)?@[^ ]+|(-X|--request) ?DELETE)( |$)|^curl .*(-d|--data[a-z-]*) [^ ]*\$\(…\)|^wget .*--(post|body)-file|^(scp|rsync) .* [^ /]+:[^ ]*$|^(sftp|ftp) '
    unless: '[ /](localhost|127\.0\.0\.1|\[::1\])[:/ ]'
    severity: block
    reason: It sends files to another machine, or deletes something there.
  - category: network
    match: command
    pattern: '^(nc|ncat|netcat|socat|telnet|nmap|masscan|ngrok|cloudflared) |^ssh (.* )?-[a-zA-Z]*R |^(ip6?tables|nft|ufw|firewall-cmd) |^ip (.* )?(link set|del|flush) |^ifconfig .* down$|--bind[ =]0\.0\.0\.0'
    unless: '^nc -[a-z]*z|^(ip6?tables -[LS]|ufw status|nft list)'
    severity: block
    reason: It opens this machine to others, or cuts it off.
  - category: network
    match: command
    pattern: '^curl (.* )?(-[a-zA-Z]*k[a-zA-Z]*|--insecure)( |$)|^wget .*--no-check-certificate'
    severity: warn
    reason: The server's certificate is not checked.

  - category: git
    match: command
    pattern: '^git push (.* )?(--force[^ ]*|-[a-z]*[fd][a-z]*|--delete|--mirror|--prune|[+:][^ ]+)( |$)'
    unless: ' --dry-run'
    severity: block
    reason: A forced push overwrites or deletes history that others have.
  - category: git
    match: command
    pattern: '^git (reset (.* )?--hard|clean (.* )?(-[a-zA-Z]*f[a-zA-Z]*|--force)|(checkout|switch) (.* )?(-f|--force|--discard-changes)|checkout (.* )?(\.|\./|:/|\*|-- [^ ]*/)|restore (.* )?(\.|\*|[^ -][^ .]*|[^ ]*/)$|stash (drop|clear)|rm (.* )?-[a-z]*(rf|fr)|worktree remove (.* )?(-f|--force))( |$)'
    unless: '^git clean (.* )?(-[a-zA-Z]*n|--dry-run)|^git restore --staged [^-]| --cached'
    severity: block
    reason: It throws away work that is not committed.
  - category: git
    match: command
    pattern: '^git (branch (.* )?(-D|--force)|filter-(branch|repo)|reflog (expire|delete)|gc .*--prune=(now|all)|update-ref -d|remote (set-url|remove|rm))( |$)'
    severity: block
    reason: It rewrites or drops history, or changes where it goes.
  - category: git
    match: write
    pattern: '(^|/)\.git(/|$)'
    severity: block
    reason: It changes the repository's own files, which git later runs or trusts.
  - category: git
    match: command
    pattern: '^git (commit|push) (.* )?--no-verify'
    severity: warn
    reason: The repository's checks are skipped.
