package ledger

// VerbReload is the verb of reading the configuration file again.
const VerbReload Verb = "reload"

// Verbs lists every verb that an audit record can have.
func Verbs() []Verb {
	return []Verb{
		VerbReplay, VerbKill, VerbRestore, VerbPause, VerbResume, VerbCancel, VerbNote, VerbStartCapture, VerbStopCapture,
		VerbReveal, VerbExport, VerbImport, VerbErase, VerbBackup, VerbGrant, VerbRevoke, VerbSignIn, VerbTestWebhook, VerbReload,
		VerbAcceptDamage, VerbSalvage, VerbCopy, VerbRemoveFailures, VerbOverrun, VerbSilence, VerbUnsilence,
		VerbApprove, VerbDecline, VerbOverride, VerbLapse, VerbPauseRule, VerbResumeRule,
	}
}
