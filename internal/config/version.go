package config

// Version is the number of this release, and heads CHANGELOG.md. scripts/dist reads it from this line.
const Version = "0.3.0"
