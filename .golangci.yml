version: "2"

run:
  allow-serial-runners: true
  build-tags: [interop, long]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - gocheckcompilerdirectives
    - gochecknoglobals
    - gochecknoinits
    - gocritic
    - intrange
    - makezero
    - misspell
    - nilnesserr
    - noctx
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - rowserrcheck
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    # The order of docs/architecture.md.
    depguard:
      rules:
        web:
          files: ["**/web/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/tracker/tracker/internal/ledger, desc: "go through ops or query"}
            - {pkg: github.com/tracker/tracker/internal/app, desc: "go through ops or query"}
            - {pkg: github.com/tracker/tracker/internal/config, desc: "go through ops or query"}
        use-cases:
          files: ["**/internal/ops/**", "**/internal/query/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/tracker/tracker/web, desc: "imports point down"}
            - {pkg: github.com/tracker/tracker/internal/app, desc: "imports point down"}
        query:
          files: ["**/internal/query/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/tracker/tracker/internal/ops, desc: "a read does not act"}
        services:
          files: ["**/internal/alert/**", "**/internal/health/**", "**/internal/stuck/**", "**/internal/stats/**", "**/internal/replay/**", "**/internal/retry/**", "**/internal/capture/**", "**/internal/auth/**", "**/internal/tap/**", "**/internal/checkup/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/tracker/tracker/web, desc: "imports point down"}
            - {pkg: github.com/tracker/tracker/internal/app, desc: "imports point down"}
            - {pkg: github.com/tracker/tracker/internal/ops, desc: "imports point down"}
            - {pkg: github.com/tracker/tracker/internal/query, desc: "imports point down"}
        traffic:
          files: ["**/internal/tap/**", "**/internal/checkup/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/tracker/tracker/internal/alert, desc: "imports point down"}
            - {pkg: github.com/tracker/tracker/internal/health, desc: "imports point down"}
            - {pkg: github.com/tracker/tracker/internal/stuck, desc: "imports point down"}
            - {pkg: github.com/tracker/tracker/internal/stats, desc: "imports point down"}
            - {pkg: github.com/tracker/tracker/internal/replay, desc: "imports point down"}
            - {pkg: github.com/tracker/tracker/internal/capture, desc: "imports point down"}
            - {pkg: github.com/tracker/tracker/internal/auth, desc: "imports point down"}
        foundations:
          files: ["**/internal/ledger/**", "**/internal/broker/**", "**/internal/actor/**", "**/internal/refusal/**", "**/internal/verdict/**", "**/internal/pattern/**", "**/internal/team/**", "**/internal/timetext/**", "**/internal/secreturl/**", "**/internal/message/**", "**/internal/wire/**", "**/internal/format/**", "**/internal/mask/**", "**/internal/payload/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/tracker/tracker/internal/ledger/postgres
            - github.com/tracker/tracker/internal/actor
            - github.com/tracker/tracker/internal/refusal
            - github.com/tracker/tracker/internal/verdict
            - github.com/tracker/tracker/internal/pattern
            - github.com/tracker/tracker/internal/team
            - github.com/tracker/tracker/internal/timetext
            - github.com/tracker/tracker/internal/secreturl
            - github.com/tracker/tracker/internal/message
            - github.com/tracker/tracker/internal/wire
            - github.com/tracker/tracker/internal/format
            - github.com/tracker/tracker/internal/mask
            - github.com/tracker/tracker/internal/payload
            - github.com/tracker/tracker/internal/broker
          deny:
            - {pkg: github.com/tracker/tracker, desc: "imports point down"}
        no-io:
          files: ["**/internal/actor/**", "**/internal/refusal/**", "**/internal/verdict/**", "**/internal/pattern/**", "**/internal/team/**", "**/internal/timetext/**", "**/internal/secreturl/**", "**/internal/message/**", "**/internal/wire/**", "**/internal/format/**", "**/internal/mask/**", "**/internal/payload/**", "**/internal/ledger/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/tracker/tracker/internal/broker, desc: "imports point down"}
    exhaustive:
      default-signifies-exhaustive: true
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    generated: strict
    rules:
      - linters: [errcheck]
        source: '^\s*defer .*\.Close\('
      - linters: [errcheck]
        text: 'Error return value of .(fmt\.Fprint(f|ln)?|os\.RemoveAll). is not checked'
        source: 'os\.Std(out|err)|^\s*defer '

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
