openapi: 3.0.3
info:
  title: Tracker
  version: "1"
  description: >-
    Message tracking and manual replay for RabbitMQ. Unknown parameters and fields are refused by name.
    Each operation's x-least-role is the least role that may call it. A role held in some teams reaches only what they own,
    and the header Tracker-Team limits any call to one team. docs/api.md has examples and limits.
servers:
  - url: /api/v1
security:
  - token: []

paths:
  /openapi.yaml:
    get:
      operationId: describe
      summary: This description.
      x-least-role: viewer
      responses:
        "200": {description: The file., content: {application/yaml: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Failure"}

  /messages:
    get:
      operationId: listMessages
      summary: List messages, newest first.
      description: A search may answer with a short or empty page. Go on until `next` is empty.
      x-least-role: viewer
      parameters:
        - $ref: "#/components/parameters/filter"
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
      responses:
        "200": {description: One page., content: {application/json: {schema: {$ref: "#/components/schemas/Messages"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /flow:
    get:
      operationId: getFlow
      summary: The messages of one piece of work, joined by key, trace id, correlation id and parent.
      description: It starts from either a key or a message, and has at most 200 messages.
      x-least-role: viewer
      parameters: [{$ref: "#/components/parameters/flowKey"}, {$ref: "#/components/parameters/flowID"}]
      responses:
        "200": {description: The flow., content: {application/json: {schema: {$ref: "#/components/schemas/Flow"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /flow.csv:
    get:
      operationId: getFlowCSV
      summary: A flow's steps, a row each. If the flow was cut short, the last row says so.
      x-least-role: viewer
      parameters:
        - $ref: "#/components/parameters/flowKey"
        - $ref: "#/components/parameters/flowID"
        - {name: bom, in: query, description: "Starts with a byte order mark: by default for a browser, and not for a token.", schema: {type: boolean}}
      responses:
        "200": {description: The file., content: {text/csv: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Failure"}
  /messages/{id}:
    get:
      operationId: getMessage
      summary: A message with its properties and events. Secrets in its headers are masked.
      x-least-role: viewer
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/leg"
        - $ref: "#/components/parameters/version"
      responses:
        "200": {description: The message., content: {application/json: {schema: {$ref: "#/components/schemas/Timeline"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /messages/{id}/body:
    get:
      operationId: getBody
      summary: The body's exact bytes. The download is audited.
      x-least-role: operator
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/leg"
        - $ref: "#/components/parameters/version"
      responses:
        "200": {description: The bytes., content: {application/octet-stream: {schema: {type: string, format: binary}}}}
        default: {$ref: "#/components/responses/Failure"}
  /messages/{id}/reveal:
    post:
      operationId: reveal
      summary: The message with its true headers and errors. The call is audited.
      x-least-role: operator
      parameters:
        - $ref: "#/components/parameters/id"
        - $ref: "#/components/parameters/leg"
        - $ref: "#/components/parameters/version"
      responses:
        "200": {description: The message., content: {application/json: {schema: {$ref: "#/components/schemas/Timeline"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /messages/{id}/erase:
    post:
      operationId: erase
      summary: Overwrite a message's properties, body and errors for good. It refuses a held message.
      x-least-role: admin
      parameters: [{$ref: "#/components/parameters/id"}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/EraseRequest"}}}}
      responses:
        "200": {description: What is left., content: {application/json: {schema: {$ref: "#/components/schemas/Timeline"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /groups:
    get:
      operationId: listGroups
      summary: Count legs by queue and cause, largest group first.
      x-least-role: viewer
      parameters:
        - {name: state, in: query, description: The default is dead., schema: {$ref: "#/components/schemas/State"}}
        - $ref: "#/components/parameters/vhost"
        - $ref: "#/components/parameters/exchange"
        - $ref: "#/components/parameters/queue"
        - {name: cause, in: query, schema: {type: string}}
        - $ref: "#/components/parameters/limit"
      responses:
        "200": {description: The groups., content: {application/json: {schema: {$ref: "#/components/schemas/Groups"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /groups/note:
    post:
      operationId: setNote
      summary: Replace the note on a dead group. An empty one removes it.
      x-least-role: operator
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/NoteRequest"}}}}
      responses:
        "200": {description: The note is saved., content: {application/json: {schema: {$ref: "#/components/schemas/NoteRequest"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /queues:
    get:
      operationId: listQueues
      summary: Each queue's health and counts, worst first.
      x-least-role: viewer
      parameters:
        - {name: queue, in: query, description: "A pattern, such as pay* or !*.dlq. It may be repeated.", schema: {type: array, items: {type: string}}}
        - {name: vhost, in: query, schema: {type: string}}
        - {name: health, in: query, schema: {type: string, enum: [well, unwell, unknown]}}
        - name: sort
          in: query
          description: Names sort upwards, and figures put first what most needs a look.
          schema: {type: string, default: health, enum: [health, queue, vhost, ready, unacked, consumers, in, out, dead, stuck, grade, tracked]}
        - {name: reverse, in: query, schema: {type: boolean}}
        - {name: limit, in: query, description: The most rows. The default is all., schema: {type: integer, minimum: 1}}
      responses:
        "200": {description: The queues., content: {application/json: {schema: {$ref: "#/components/schemas/Queues"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /stuck:
    get:
      operationId: listStuck
      summary: Legs that are undelivered, unanswered or looping, by queue.
      x-least-role: viewer
      parameters:
        - {name: undelivered, in: query, description: "How long a message may wait in its queue, such as 90s.", schema: {type: string}}
        - {name: unanswered, in: query, description: How long a consumer may hold it., schema: {type: string}}
        - {name: deliveries, in: query, description: How many deliveries make a loop., schema: {type: integer, minimum: 2}}
      responses:
        "200": {description: What is stuck now., content: {application/json: {schema: {$ref: "#/components/schemas/Stuck"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /stuck/copies:
    post:
      operationId: sendCopy
      summary: Send another copy of a message to one queue. The first may be consumed too.
      x-least-role: operator
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/CopyRequest"}}}}
      responses:
        "200": {description: The replay., content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /check-up:
    get:
      operationId: getCheckup
      summary: Each route with its grade and findings, worst first.
      x-least-role: viewer
      responses:
        "200": {description: The routes., content: {application/json: {schema: {$ref: "#/components/schemas/Checkup"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /alerts:
    get:
      operationId: listAlerts
      summary: Every alert, and the latest notifications.
      x-least-role: viewer
      responses:
        "200": {description: The alerts., content: {application/json: {schema: {$ref: "#/components/schemas/Alerts"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /alerts/test:
    post:
      operationId: testWebhook
      summary: Send a test notification to the configured webhook. It is audited.
      x-least-role: admin
      responses:
        "204": {description: The webhook took it.}
        default: {$ref: "#/components/responses/Failure"}
  /silences:
    get:
      operationId: listSilences
      summary: The silences in force.
      x-least-role: viewer
      responses:
        "200": {description: The silences., content: {application/json: {schema: {$ref: "#/components/schemas/Silences"}}}}
        default: {$ref: "#/components/responses/Failure"}
    post:
      operationId: silence
      summary: Hold back the notifications of an alert, or of some queues, for a time. It is audited.
      x-least-role: operator
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/SilenceRequest"}}}}
      responses:
        "200": {description: The silence., content: {application/json: {schema: {$ref: "#/components/schemas/Silence"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /silences/{id}/end:
    post:
      operationId: endSilence
      summary: End a silence early. It is audited.
      x-least-role: operator
      parameters: [{name: id, in: path, required: true, schema: {type: string}}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/EndSilenceRequest"}}}}
      responses:
        "200": {description: The silences that remain., content: {application/json: {schema: {$ref: "#/components/schemas/Silences"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /users:
    get:
      operationId: listUsers
      summary: The users who sign in with a password. Users and tokens need an admin of all teams, and each change is audited.
      x-least-role: admin
      responses:
        "200": {description: The users., content: {application/json: {schema: {$ref: "#/components/schemas/Users"}}}}
        default: {$ref: "#/components/responses/Failure"}
    post:
      operationId: addUser
      summary: Add a user.
      x-least-role: admin
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/NewUser"}}}}
      responses:
        "204": {description: Done.}
        default: {$ref: "#/components/responses/Failure"}
  /users/change:
    post:
      operationId: changeUser
      summary: Give a user another role or other teams, and sign them out. The last admin keeps the role.
      x-least-role: admin
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/NamedHolding"}}}}
      responses:
        "204": {description: Done.}
        default: {$ref: "#/components/responses/Failure"}
  /users/reset:
    post:
      operationId: resetPassword
      summary: Give a user another password, and sign them out.
      x-least-role: admin
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/PasswordReset"}}}}
      responses:
        "204": {description: Done.}
        default: {$ref: "#/components/responses/Failure"}
  /users/remove:
    post:
      operationId: removeUser
      summary: Remove a user, and sign them out. Their tokens stay.
      x-least-role: admin
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/HolderName"}}}}
      responses:
        "204": {description: Done.}
        default: {$ref: "#/components/responses/Failure"}
  /tokens:
    get:
      operationId: listTokens
      summary: The API tokens, without their secrets.
      x-least-role: admin
      responses:
        "200": {description: The tokens., content: {application/json: {schema: {$ref: "#/components/schemas/Tokens"}}}}
        default: {$ref: "#/components/responses/Failure"}
    post:
      operationId: createToken
      summary: Make a token. Its name also names the caller, as in "shop via maria".
      x-least-role: admin
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/NamedHolding"}}}}
      responses:
        "200": {description: The secret. It cannot be had again., content: {application/json: {schema: {$ref: "#/components/schemas/NewToken"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /tokens/{id}/change:
    post:
      operationId: changeToken
      summary: Give a token another role or other teams.
      x-least-role: admin
      parameters: [{name: id, in: path, required: true, schema: {type: string, example: t3}}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Holding"}}}}
      responses:
        "204": {description: Done.}
        default: {$ref: "#/components/responses/Failure"}
  /tokens/{id}/revoke:
    post:
      operationId: revokeToken
      summary: End a token, and the sessions that were started with it.
      x-least-role: admin
      parameters: [{name: id, in: path, required: true, schema: {type: string, example: t3}}]
      responses:
        "204": {description: Done.}
        default: {$ref: "#/components/responses/Failure"}
  /password:
    post:
      operationId: changePassword
      summary: Change the password of the user in the caller's name, and end their sessions.
      x-least-role: viewer
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/PasswordChange"}}}}
      responses:
        "204": {description: Done.}
        default: {$ref: "#/components/responses/Failure"}
  /summary:
    get:
      operationId: getSummary
      summary: The dead count and the worst alert, as another Tracker's switcher shows them.
      x-least-role: viewer
      responses:
        "200": {description: The summary., content: {application/json: {schema: {$ref: "#/components/schemas/Summary"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /environments:
    get:
      operationId: listEnvironments
      summary: The other Trackers in the configuration, as last asked.
      x-least-role: viewer
      responses:
        "200": {description: The environments., content: {application/json: {schema: {$ref: "#/components/schemas/Environments"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /stats:
    get:
      operationId: getStats
      summary: Counts by state, rates and latencies. A figure with no data is null.
      description: The range is widened to whole steps, and the answer says what it was. `states` is as of now, whatever the range.
      x-least-role: viewer
      parameters:
        - {name: since, in: query, description: The default is an hour before until., schema: {$ref: "#/components/schemas/When"}}
        - {name: until, in: query, schema: {$ref: "#/components/schemas/When"}}
        - $ref: "#/components/parameters/vhost"
        - $ref: "#/components/parameters/exchange"
        - $ref: "#/components/parameters/queue"
        - {name: series, in: query, description: Adds the figures of each step., schema: {type: boolean}}
      responses:
        "200": {description: The figures., content: {application/json: {schema: {$ref: "#/components/schemas/Stats"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /status:
    get:
      operationId: getStatus
      summary: The ledger's health, the publisher's connections, and gaps in the record.
      x-least-role: viewer
      parameters:
        - {name: since, in: query, description: How far back gaps go; a day by default., schema: {$ref: "#/components/schemas/When"}}
      responses:
        "200": {description: The status., content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /connections:
    get:
      operationId: listConnections
      summary: List the wire tap's clients.
      x-least-role: viewer
      responses:
        "200": {description: The clients., content: {application/json: {schema: {$ref: "#/components/schemas/Connections"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /audit.csv:
    get:
      operationId: getAudit
      summary: The audit trail, a row an event.
      x-least-role: viewer
      parameters:
        - $ref: "#/components/parameters/filter"
        - name: action
          in: query
          description: Lists the append-only records of operators' actions instead. It goes with actor, job, since and until.
          schema: {$ref: "#/components/schemas/Action"}
        - {name: bom, in: query, description: "Starts with a byte order mark: by default for a browser, and not for a token.", schema: {type: boolean}}
      responses:
        "200": {description: The file., content: {text/csv: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Failure"}

  /publish:
    post:
      operationId: publish
      summary: Accept messages for delivery, all or none. It answers after the commit, without waiting for the broker.
      x-least-role: publisher
      parameters: [{$ref: "#/components/parameters/key"}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/PublishRequest"}}}}
      responses:
        "200": {description: "The ids, in order.", content: {application/json: {schema: {$ref: "#/components/schemas/Published"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /errors:
    post:
      operationId: reportError
      summary: Attach a handler's error to a message. Its state does not change.
      x-least-role: publisher
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/ErrorReport"}}}}
      responses:
        "200": {description: Attached., content: {application/json: {schema: {$ref: "#/components/schemas/ReportResult"}}}}
        "202": {description: It waits ten minutes for its message., content: {application/json: {schema: {$ref: "#/components/schemas/ReportResult"}}}}
        default: {$ref: "#/components/responses/Failure"}

  /replays:
    post:
      operationId: replay
      summary: Start a replay job, or preview it.
      x-least-role: operator
      parameters: [{$ref: "#/components/parameters/key"}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/ReplayRequest"}}}}
      responses:
        "200": {$ref: "#/components/responses/JobOrPreview"}
        default: {$ref: "#/components/responses/Failure"}
  /replays/{id}:
    get:
      operationId: getReplay
      summary: Follow a job. It is the same as /jobs/{id}.
      x-least-role: viewer
      parameters: [{$ref: "#/components/parameters/id"}]
      responses: &job
        "200": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Failure"}
  /kills:
    post:
      operationId: kill
      summary: Give up on messages. It answers when it has finished, with the count.
      x-least-role: operator
      parameters: [{$ref: "#/components/parameters/key"}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Selection"}}}}
      responses:
        "200": {$ref: "#/components/responses/JobOrPreview"}
        default: {$ref: "#/components/responses/Failure"}
  /erasures:
    post:
      operationId: startErasure
      summary: Erase messages for good, as a job. Its filter sees masked values. Follow the job for its receipt.
      x-least-role: admin
      parameters: [{$ref: "#/components/parameters/key"}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/ErasureRequest"}}}}
      responses:
        "200":
          description: The job or, for a dry run, the preview.
          content: {application/json: {schema: {oneOf: [{$ref: "#/components/schemas/Job"}, {$ref: "#/components/schemas/ErasurePreview"}]}}}
        default: {$ref: "#/components/responses/Failure"}
  /erasures/{id}:
    get:
      operationId: getErasure
      summary: The same as /jobs/{id}.
      x-least-role: viewer
      parameters: [{$ref: "#/components/parameters/id"}]
      responses: *job
  /kills/{id}/undo:
    post:
      operationId: undoKill
      summary: Restore what one kill killed.
      x-least-role: operator
      parameters: [{$ref: "#/components/parameters/id"}]
      responses: *job
  /restores:
    post:
      operationId: restore
      summary: Bring killed messages back to where they stood.
      x-least-role: operator
      parameters: [{$ref: "#/components/parameters/key"}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Selection"}}}}
      responses:
        "200": {$ref: "#/components/responses/JobOrPreview"}
        default: {$ref: "#/components/responses/Failure"}
  /jobs:
    get:
      operationId: listJobs
      summary: List jobs, newest first.
      x-least-role: viewer
      parameters:
        - {name: actor, in: query, schema: {type: string}}
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/cursor"
      responses:
        "200": {description: One page., content: {application/json: {schema: {$ref: "#/components/schemas/Jobs"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /jobs/{id}:
    get:
      operationId: getJob
      summary: Follow a job.
      x-least-role: viewer
      parameters: [{$ref: "#/components/parameters/id"}]
      responses: *job
  /jobs/{id}/pause:
    post:
      operationId: pauseJob
      summary: Stop a job from starting more legs.
      x-least-role: operator
      parameters: [{$ref: "#/components/parameters/id"}]
      responses: *job
  /jobs/{id}/resume:
    post:
      operationId: resumeJob
      summary: Let a paused job go on.
      x-least-role: operator
      parameters: [{$ref: "#/components/parameters/id"}]
      responses: *job
  /jobs/{id}/cancel:
    post:
      operationId: cancelJob
      summary: End a job. The legs that it has not reached stay as they are.
      x-least-role: operator
      parameters: [{$ref: "#/components/parameters/id"}]
      responses: *job
  /approvals:
    get:
      operationId: listApprovals
      summary: The jobs that await approval, oldest first.
      x-least-role: viewer
      responses:
        "200": {description: The jobs., content: {application/json: {schema: {$ref: "#/components/schemas/Jobs"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /jobs/{id}/preview:
    get:
      operationId: previewJob
      summary: What a job that awaits approval would do, less the legs that have changed since it was asked for.
      x-least-role: operator
      parameters: [{$ref: "#/components/parameters/id"}]
      responses:
        "200": {description: The preview., content: {application/json: {schema: {$ref: "#/components/schemas/Review"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /jobs/{id}/reveal:
    post:
      operationId: revealJob
      summary: The same, with an edit's secrets. It is audited.
      x-least-role: operator
      parameters: [{$ref: "#/components/parameters/id"}]
      responses:
        "200": {description: The preview., content: {application/json: {schema: {$ref: "#/components/schemas/Review"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /jobs/{id}/approve:
    post:
      operationId: approveJob
      summary: Let someone else's job run. An admin can override, also for their own.
      x-least-role: operator
      parameters: [{$ref: "#/components/parameters/id"}]
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/ApproveRequest"}}}}
      responses: *job
  /jobs/{id}/decline:
    post:
      operationId: declineJob
      summary: End a job that awaits approval. It is then cancelled.
      x-least-role: operator
      parameters: [{$ref: "#/components/parameters/id"}]
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/ReasonRequest"}}}}
      responses: *job
  /retry-rules:
    get:
      operationId: listRetryRules
      summary: The retry rules.
      x-least-role: viewer
      responses:
        "200": {description: The rules., content: {application/json: {schema: {$ref: "#/components/schemas/RetryRules"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /retry-rules/{id}/pause:
    post:
      operationId: pauseRetryRule
      summary: Pause a rule, and cancel its open jobs. It is audited.
      x-least-role: operator
      parameters: [{name: id, in: path, required: true, schema: {type: string}}]
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/ReasonRequest"}}}}
      responses:
        "200": {description: The rule., content: {application/json: {schema: {$ref: "#/components/schemas/RetryRule"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /retry-rules/{id}/resume:
    post:
      operationId: resumeRetryRule
      summary: Resume a rule. It is audited.
      x-least-role: operator
      parameters: [{name: id, in: path, required: true, schema: {type: string}}]
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/ReasonRequest"}}}}
      responses:
        "200": {description: The rule., content: {application/json: {schema: {$ref: "#/components/schemas/RetryRule"}}}}
        default: {$ref: "#/components/responses/Failure"}

  /export.jsonl:
    get:
      operationId: export
      summary: Messages with their content and events, a line each, oldest first. The export is audited.
      x-least-role: operator
      parameters: [{$ref: "#/components/parameters/filter"}]
      responses:
        "200": {description: The file., content: {application/jsonl: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Failure"}
  /imports:
    post:
      operationId: import
      summary: Add an export, or the dead letters that the management API's get, rabbitmqadmin or rabtap saved, all or none. Nothing is sent.
      x-least-role: admin
      parameters:
        - {name: first_line, in: query, description: "The number of the first line, for errors in a part of a file.", schema: {type: integer, minimum: 1}}
        - {name: vhost, in: query, description: "The vhost that another tool's file came from. The default is the server's own.", schema: {type: string}}
        - {name: queue, in: query, description: "The dead-letter queue that another tool's file came from.", schema: {type: string}}
      requestBody: {required: true, content: {application/jsonl: {schema: {type: string}}, text/plain: {schema: {type: string}}}}
      responses:
        "200": {description: The counts., content: {application/json: {schema: {$ref: "#/components/schemas/Imported"}}}}
        default: {$ref: "#/components/responses/Failure"}

  /captures:
    get:
      operationId: listCaptures
      summary: List the captures.
      x-least-role: viewer
      responses: &captures
        "200": {description: Every capture., content: {application/json: {schema: {$ref: "#/components/schemas/Captures"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /captures/candidates:
    get:
      operationId: listCandidates
      summary: List likely dead-letter and error queues. It needs the management API.
      x-least-role: viewer
      responses:
        "200": {description: Deepest first., content: {application/json: {schema: {$ref: "#/components/schemas/Candidates"}}}}
        default: {$ref: "#/components/responses/Failure"}
  /captures/start:
    post:
      operationId: startCapture
      summary: Capture a queue. Without copy, this empties it.
      x-least-role: admin
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/StartRequest"}}}}
      responses: *captures
  /captures/stop:
    post:
      operationId: stopCapture
      summary: Stop capturing a queue, across restarts too.
      x-least-role: admin
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/StopRequest"}}}}
      responses: *captures
  /captures/hand-back:
    post:
      operationId: handBack
      summary: Return a queue's dead letters to it unchanged. A running capture is stopped first, which takes an admin.
      x-least-role: operator
      parameters: [{$ref: "#/components/parameters/key"}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/HandBackRequest"}}}}
      responses:
        "200": {$ref: "#/components/responses/JobOrPreview"}
        default: {$ref: "#/components/responses/Failure"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}

  parameters:
    id: {name: id, in: path, required: true, schema: {type: string}}
    key: {name: Idempotency-Key, in: header, description: Makes a repeat of the request return the first job or ids., schema: {type: string, maxLength: 255}}
    filter: {name: filter, in: query, style: form, explode: true, description: Each condition is a parameter., schema: {$ref: "#/components/schemas/Filter"}}
    flowKey: {name: key, in: query, description: A key and its value., schema: {type: string, example: "order:1234"}}
    flowID: {name: id, in: query, description: A message's tracker id., schema: {type: string}}
    limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
    cursor: {name: cursor, in: query, description: The `next` of the page before., schema: {type: string}}
    leg: {name: queue, in: query, description: "Gives the content as this queue had it, not as it was first seen.", schema: {type: string}}
    version: {name: version, in: query, description: "Of an edited message: latest, original, or the number of an edit.", schema: {type: string}}
    vhost: {name: vhost, in: query, schema: {type: string}}
    exchange: {name: exchange, in: query, schema: {$ref: "#/components/schemas/Patterns"}}
    queue: {name: queue, in: query, schema: {$ref: "#/components/schemas/Patterns"}}

  responses:
    Failure: {description: A refusal or a failure., content: {application/json: {schema: {$ref: "#/components/schemas/Failure"}}}}
    Job: {description: The job., content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}
    JobOrPreview:
      description: The job or, for a dry run, the preview.
      content: {application/json: {schema: {oneOf: [{$ref: "#/components/schemas/Job"}, {$ref: "#/components/schemas/Preview"}]}}}

  schemas:
    State:
      type: string
      enum: [consumed, killed, unrouted, delivered, confirmed, unconfirmed, pending, retrying, rejected, lost, dead]
    Kind:
      type: string
      enum: [sent, acked, nacked, returned, lost, delivered, redelivered, consumed, requeued, rejected, skipped,
        dead-lettered, resent, replayed, killed, restored, retried]
    Action:
      type: string
      enum: [all, replay, kill, restore, pause, resume, cancel, note, start-capture, stop-capture, reveal, export, import,
        erase, backup, grant, revoke, sign-in, test-webhook, reload, accept-damage, salvage, copy, remove-failures, overrun, silence, unsilence,
        approve, decline, override, lapse, pause-rule, resume-rule]
    Via:
      type: string
      enum: [leg, exchange, queue, source]
      description: A replay goes to the queue that failed, the original exchange, the queue in target, or back to where it was captured.
    When: {type: string, description: "A time with a zone, or a time ago.", example: 15m}
    Time: {type: string, format: date-time}
    Counts: {type: object, additionalProperties: {type: integer}}
    Properties:
      type: object
      description: AMQP properties by their own names. A header of a type that JSON lacks is {"type":"int16","value":7}.
      additionalProperties: true
      nullable: true
    Failure:
      type: object
      required: [error]
      properties:
        error: {type: string}
        field: {type: string, description: "The input at fault, if one is."}
        code: {type: string, enum: [nothing_matches, note_exists], description: Names a refusal that a program may want to handle.}

    Patterns:
      description: >-
        A name, or patterns such as pay*, *?vhost=shop and !*.test. The queue amq.none selects a publish that reached none,
        and amq.default is the default exchange.
      oneOf: [{type: string}, {type: array, items: {type: string}, maxItems: 20}]
    Filter:
      type: object
      description: A message must meet every condition.
      properties:
        state: {$ref: "#/components/schemas/State"}
        vhost: {type: string}
        queue: {$ref: "#/components/schemas/Patterns"}
        exchange: {$ref: "#/components/schemas/Patterns"}
        cause: {type: string}
        source: {type: string, description: The queue that it was captured from.}
        message_id: {type: string}
        correlation_id: {type: string}
        type: {type: string}
        routing_key: {type: string}
        q:
          description: Text in the body, headers, route or error, in any case. A masked value is never found.
          oneOf: [{type: string}, {type: array, items: {type: string}, maxItems: 20}]
        since: {$ref: "#/components/schemas/When"}
        until: {$ref: "#/components/schemas/When"}
        id: {type: array, items: {type: string}, maxItems: 10000}
        parent: {type: string}
        where: {type: array, items: {type: string, example: body.customer.id=7}, maxItems: 20}
        actor: {type: string, description: "Whole words of its name, in any case."}
        event: {$ref: "#/components/schemas/Kind"}
        job: {type: string}
        any_id:
          description: A tracker id, message id or correlation id, as given or in either case. With several, one must fit.
          oneOf: [{type: string}, {type: array, items: {type: string}, maxItems: 1000}]
        key: {type: string, example: "order:1234", description: "A configured key, or trace, and its value in any case."}
        behind: {type: string, enum: [failed-publish, compensation, failed-compensation], description: What a chart counted from since to until.}

    Messages:
      type: object
      properties:
        messages: {type: array, items: {$ref: "#/components/schemas/Message"}}
        next: {type: string}
        indexed_from: {type: string, format: date-time, description: "Set while the index of the filter's key starts at this time. Older messages are found too, more slowly."}
    Flow:
      type: object
      properties:
        messages: {type: array, description: Oldest first., items: {$ref: "#/components/schemas/Message"}}
        steps: {type: array, items: {$ref: "#/components/schemas/FlowStep"}}
        cut: {type: boolean, description: The ledger may have more messages that belong to it.}
        joins: {type: array, description: What joined its messages., items: {$ref: "#/components/schemas/FlowJoin"}}
        crowded: {type: array, description: Values that too many messages have., items: {$ref: "#/components/schemas/FlowJoin"}}
        wider: {type: array, description: Keys that were not followed because they lead to other work., items: {$ref: "#/components/schemas/FlowJoin"}}
        unindexed: {type: array, description: Keys by which older messages were not joined., items: {$ref: "#/components/schemas/UnindexedKey"}}
    FlowStep:
      type: object
      description: A publish with its re-sends, a replay, or the deliveries from one queue that followed either.
      properties:
        kind: {type: string, enum: [publish, delivery, replay]}
        id: {type: string}
        at: {$ref: "#/components/schemas/Time"}
        ended: {$ref: "#/components/schemas/Time"}
        service: {type: string}
        actor: {type: string}
        queue: {type: string}
        tries: {type: integer, description: The sends or deliveries that were seen.}
        state: {$ref: "#/components/schemas/State"}
        error: {type: string, description: "The last error, even if a retry then succeeded."}
    FlowJoin:
      type: object
      properties:
        by: {type: string, description: "A key's name, trace, correlation id or parent id."}
        value: {type: string}
    UnindexedKey:
      type: object
      properties:
        key: {type: string}
        indexed_from: {$ref: "#/components/schemas/Time"}
    Message:
      type: object
      description: The state, queue and reason are those of its worst leg.
      properties:
        id: {type: string}
        state: {$ref: "#/components/schemas/State"}
        message_id: {type: string}
        correlation_id: {type: string}
        type: {type: string}
        at: {$ref: "#/components/schemas/Time"}
        vhost: {type: string}
        exchange: {type: string}
        routing_key: {type: string}
        queue: {type: string}
        reason: {type: string}
        held: {type: boolean, description: The ledger may have the only copy.}
        body_size: {type: integer}
        parent: {type: string}
        legs: {type: array, items: {$ref: "#/components/schemas/Leg"}}
    Leg:
      type: object
      properties:
        queue: {type: string}
        state: {$ref: "#/components/schemas/State"}
        since: {$ref: "#/components/schemas/Time"}
        reason: {type: string}
        cause: {type: string}
        source: {type: string}
        retry_at: {$ref: "#/components/schemas/Time"}
        deliveries: {type: integer}
        deaths: {type: integer}
        maybe_replayed: {type: boolean, description: "It comes from a restored backup, and may have been replayed since."}
        failed_at: {$ref: "#/components/schemas/Time"}
        replay_error: {type: string, description: Why the broker did not take its latest replay.}
        edited: {type: boolean, description: "A replay sends an operator's edit, unless it asks for another version."}
        handed_back: {type: boolean, description: "It is in its source again, and not in its queue."}
        retry: {$ref: "#/components/schemas/Retry"}
    Timeline:
      allOf:
        - $ref: "#/components/schemas/Message"
        - type: object
          properties:
            properties: {$ref: "#/components/schemas/Properties"}
            events: {type: array, items: {$ref: "#/components/schemas/Event"}}
    Event:
      type: object
      properties:
        kind: {$ref: "#/components/schemas/Kind"}
        at: {$ref: "#/components/schemas/Time"}
        queue: {type: string}
        attempt: {type: integer}
        actor: {type: string}
        reason: {type: string}
        flags: {type: array, items: {type: string}}
        retry_at: {$ref: "#/components/schemas/Time"}
        step: {type: integer}
        job: {type: string}
        imported_job: {type: string}
        via: {$ref: "#/components/schemas/Via"}
        target: {type: string}
        source: {type: string}
        repeats: {type: integer}
        source_routing_key: {type: string, description: The key that a dead letter had in its source.}
        died_at: {$ref: "#/components/schemas/Time"}
        edited: {type: boolean, description: A replay of content that an operator wrote.}
    Groups:
      type: object
      properties:
        groups: {type: array, items: {$ref: "#/components/schemas/Group"}}
        total: {type: integer}
    Group:
      type: object
      properties:
        filter: {$ref: "#/components/schemas/Filter"}
        count: {type: integer}
        first: {$ref: "#/components/schemas/Time"}
        last: {$ref: "#/components/schemas/Time"}
        note: {type: string}
        last_replay: {$ref: "#/components/schemas/Job"}
        maybe_replayed: {type: boolean, description: "Some come from a restored backup, and may have been replayed since."}
        suggested_config: {type: string, description: YAML that describes the error headers which its letters seem to have.}
        retry_due: {type: integer, description: How many a retry rule is going to retry.}
        retry_at: {$ref: "#/components/schemas/Time"}
        suggested_rule: {type: string, description: YAML for a retry rule that would take the group.}
        awaiting_approval: {type: array, items: {type: string}, description: The jobs that would draw from it.}
    NoteRequest:
      type: object
      required: [filter, note]
      properties:
        replaces: {type: string, description: "The text of the present note, which is needed if someone else wrote it."}
        filter: {$ref: "#/components/schemas/Filter"}
        note: {type: string, maxLength: 500}

    Stats:
      allOf:
        - $ref: "#/components/schemas/Figures"
        - type: object
          properties:
            name: {type: string}
            states: {$ref: "#/components/schemas/Counts"}
            since: {$ref: "#/components/schemas/Time"}
            until: {$ref: "#/components/schemas/Time"}
            partial: {type: string, description: Why the figures may be too low. Absent if they are whole.}
            step_seconds: {type: number}
            series: {type: array, items: {$ref: "#/components/schemas/Point"}}
    Point:
      allOf:
        - $ref: "#/components/schemas/Figures"
        - {type: object, properties: {at: {$ref: "#/components/schemas/Time"}}}
    Figures:
      type: object
      properties:
        confirm_rate: {type: number, minimum: 0, maximum: 1, nullable: true}
        confirmed: {type: integer}
        answered: {type: integer}
        confirm_latency: {$ref: "#/components/schemas/Latency"}
        compensation_success_rate: {type: number, minimum: 0, maximum: 1, nullable: true}
        compensated: {type: integer}
        compensation_attempts: {type: integer}
        compensation_latency: {$ref: "#/components/schemas/Latency"}
        consume_latency: {$ref: "#/components/schemas/Latency"}
        deaths: {type: integer}
        events: {$ref: "#/components/schemas/Counts"}
        throughput: {type: object, description: "Events a second, by kind.", additionalProperties: {type: number}}
    Latency:
      type: object
      nullable: true
      properties:
        count: {type: integer}
        mean_seconds: {type: number}
        p50_seconds: {type: number}
        p95_seconds: {type: number}
        p99_seconds: {type: number}

    Status:
      type: object
      allOf: [{$ref: "#/components/schemas/Health"}]
      properties:
        name: {type: string}
        ledger_failure: {type: string, description: Empty while the ledger can write.}
        ledger_damage: {type: string, description: Empty unless damage has been found that nobody has accepted.}
        damaged_messages: {type: integer, description: "Messages that were lost, or lost their content, to that damage."}
        damage: {type: array, items: {type: string}, description: The first thousand damaged places.}
        ledger_overrun: {type: string, description: Empty unless the ledger stays over its size limit.}
        failures_removed: {type: string, description: Empty unless the size limit has removed failures in the last hour.}
        brokers: {type: array, items: {$ref: "#/components/schemas/BrokerStatus"}}
        gaps: {type: array, items: {$ref: "#/components/schemas/Gap"}}
        nodes: {type: array, items: {$ref: "#/components/schemas/Node"}, description: "The Trackers that share the ledger, oldest first. A ledger in a folder has one."}
    Node:
      type: object
      properties:
        name: {type: string}
        leader: {type: boolean}
        self: {type: boolean, description: Marks the node that answered.}
        version: {type: string}
        since: {$ref: "#/components/schemas/Time"}
        read_only: {type: boolean}
        stopping: {type: boolean}
        warnings: {type: array, items: {type: string}, description: How its configuration or its clock differs.}
    BrokerStatus:
      type: object
      properties:
        vhost: {type: string}
        connected: {type: boolean}
        address: {type: string}
        blocked: {type: boolean}
        reason: {type: string}
        since: {$ref: "#/components/schemas/Time"}
    Gap:
      type: object
      properties:
        from: {$ref: "#/components/schemas/Time"}
        to: {$ref: "#/components/schemas/Time"}
        reason: {type: string}
        dropped: {type: integer}
    Connections:
      type: object
      properties:
        connections: {type: array, items: {$ref: "#/components/schemas/Connection"}}
    Connection:
      type: object
      properties:
        name: {type: string}
        product: {type: string}
        user: {type: string}
        vhost: {type: string}
        address: {type: string}
        broker: {type: string}
        node: {type: string, description: "The node that it is connected to, if the ledger is in PostgreSQL."}
        since: {$ref: "#/components/schemas/Time"}
        tls: {type: boolean}
        untracked: {type: string, description: Why its messages are not recorded.}
        blocked: {type: string}
        published: {type: integer, nullable: true, description: "For a team, the counts are null if they may include other teams' messages."}
        delivered: {type: integer, nullable: true}
        unacked: {type: integer, nullable: true}

    ErasureRequest:
      type: object
      description: It needs ids or a filter, and a reason unless it is a dry run.
      properties:
        ids: {type: array, minItems: 1, maxItems: 10000, items: {type: string}}
        filter: {$ref: "#/components/schemas/Filter"}
        kill_held: {type: boolean, description: "Also kills and erases the messages that Tracker may have the only copy of, unless their queue has approval."}
        as_of: {type: string, format: date-time, description: From a preview. Messages recorded later are left out.}
        expect: {type: integer, description: Does nothing unless exactly this many would be erased.}
        reason: {type: string, maxLength: 1000}
        dry_run: {type: boolean}
    Left:
      type: object
      properties:
        left_out: {$ref: "#/components/schemas/Counts"}
        left: {type: array, maxItems: 100, items: {$ref: "#/components/schemas/LeftMessage"}}
        not_reached: {type: array, items: {type: string}, description: "What stays, and what Tracker cannot reach, in sentences."}
    LeftMessage:
      type: object
      properties:
        id: {type: string}
        why: {type: string}
    QueueErasure:
      allOf:
        - $ref: "#/components/schemas/QueueName"
        - {type: object, properties: {count: {type: integer}}}
    ErasurePreview:
      allOf:
        - $ref: "#/components/schemas/Left"
        - type: object
          required: [dry_run]
          properties:
            dry_run: {type: boolean}
            total: {type: integer, description: The messages that would be erased.}
            count: {type: integer, description: The same as total.}
            as_of: {$ref: "#/components/schemas/Time"}
            kills: {type: integer, description: "Those that are held, and would be killed first."}
            failures: {type: integer, description: "The others that have failed, and could no longer be replayed."}
            queues: {type: array, items: {$ref: "#/components/schemas/QueueErasure"}}
            examples: {type: array, items: {type: string}, description: The ids of the oldest ten.}
            audit_records: {type: integer, description: The audit records that quote the value.}
            causes: {type: integer, description: "The causes in charts that have it, and that no message has any more."}
            edits: {type: integer, description: "The edits that have it and await approval, whose jobs would be cancelled."}
    Receipt:
      allOf:
        - $ref: "#/components/schemas/Left"
        - type: object
          properties:
            finished: {type: boolean, description: "Until then, the figures may grow."}
            erased: {type: integer}
            killed: {type: integer}
            causes: {type: integer}
            audit_records: {type: integer}
            notes: {type: integer}
            error_reports: {type: integer}
            edits: {type: integer}
    EraseRequest:
      type: object
      required: [reason]
      properties:
        reason: {type: string, maxLength: 1000}
    Body:
      type: object
      description: One of the two is needed.
      properties:
        body: {type: string}
        body_base64: {type: string, format: byte}
    PublishRequest:
      type: object
      required: [messages]
      properties:
        messages: {type: array, minItems: 1, maxItems: 10000, items: {$ref: "#/components/schemas/Outgoing"}}
    Outgoing:
      description: Its other members are AMQP properties, such as message_id, content_type and headers.
      allOf:
        - $ref: "#/components/schemas/Body"
        - type: object
          additionalProperties: true
          properties:
            vhost: {type: string}
            exchange: {type: string}
            routing_key: {type: string}
    Published:
      type: object
      properties:
        ids: {type: array, items: {type: string}}
    ErrorReport:
      type: object
      description: It needs id or message_id.
      required: [error]
      properties:
        id: {type: string}
        message_id: {type: string}
        vhost: {type: string}
        queue: {type: string}
        error: {type: string}
    ReportResult:
      type: object
      properties:
        attached: {type: boolean}
        id: {type: string}

    Terms:
      type: object
      properties:
        first: {type: integer, minimum: 1, description: Takes only that many of the oldest.}
        as_of: {type: string, format: date-time, description: A preview's as_of. Legs that changed after it are left out.}
        expect: {type: integer, description: Refuses the request unless it selects exactly that many legs.}
        reason: {type: string, maxLength: 1000, description: "A kill needs one, unless it names a single id."}
        dry_run: {type: boolean}
    Selection:
      description: It needs ids or a filter, and neither may be empty.
      allOf:
        - $ref: "#/components/schemas/Terms"
        - type: object
          properties:
            ids: {type: array, minItems: 1, maxItems: 10000, items: {type: string}}
            filter: {$ref: "#/components/schemas/Filter"}
    ReplayRequest:
      allOf:
        - $ref: "#/components/schemas/Selection"
        - type: object
          properties:
            canary: {type: boolean, description: By default on for a large job.}
            watch: {type: string, example: 30s}
            rate: {type: number, description: Messages a second.}
            via: {$ref: "#/components/schemas/Via"}
            target: {type: string, description: Another queue to send to.}
            duplicates: {type: boolean, description: Also takes legs that have not failed.}
            edit: {$ref: "#/components/schemas/Edit"}
            version: {type: string, description: "For edited legs: latest (the default), original, or the number of one message's edit."}
    Edit:
      description: Replaces the whole content of the one leg selected.
      allOf:
        - $ref: "#/components/schemas/Body"
        - {type: object, required: [properties], properties: {properties: {$ref: "#/components/schemas/Properties"}}}
    Jobs:
      type: object
      properties:
        jobs: {type: array, items: {$ref: "#/components/schemas/Job"}}
        next: {type: string}
    Job:
      type: object
      required: [id, action, state]
      properties:
        id: {type: string}
        action: {type: string, enum: [replay, kill, restore, erase]}
        receipt: {$ref: "#/components/schemas/Receipt"}
        state: {type: string, enum: [awaiting-approval, running, paused, done, cancelled]}
        why: {type: string}
        total: {type: integer, description: The legs selected.}
        count: {type: integer, description: The legs acted on.}
        skipped: {type: integer, description: The legs that had changed when their turn came.}
        outcomes: {$ref: "#/components/schemas/Counts"}
        approval: {$ref: "#/components/schemas/Approval"}
        rule: {type: string, description: The retry rule that started it.}
        sent_twice: {type: integer}
        waiting: {type: string, description: What keeps a running job from sending.}
        hand_back: {type: boolean}
        restored: {type: integer, description: A kill's legs that have been restored since.}
        canary: {type: boolean}
        at: {$ref: "#/components/schemas/Time"}
        actor: {type: string}
        source: {type: string}
        reason: {type: string}
        detail: {type: string}
    Preview:
      type: object
      required: [dry_run]
      properties:
        dry_run: {type: boolean}
        total: {type: integer}
        count: {type: integer, description: The same as total.}
        as_of: {$ref: "#/components/schemas/Time"}
        left_out: {$ref: "#/components/schemas/Counts"}
        canary: {type: boolean}
        destinations: {type: array, items: {$ref: "#/components/schemas/Destination"}}
        changes: {type: array, items: {$ref: "#/components/schemas/Change"}}
        likely_queues: {type: array, items: {$ref: "#/components/schemas/LikelyQueue"}}
        oldest: {$ref: "#/components/schemas/Time"}
        newest: {$ref: "#/components/schemas/Time"}
        expired: {type: integer}
        already_consumed: {type: integer}
        still_queued: {type: integer}
        maybe_arrived: {type: integer}
        maybe_replayed: {type: integer, description: "How many come from a restored backup, and may have been replayed since."}
        edited: {type: integer, description: How many were edited for an earlier replay.}
        unwatched: {type: array, items: {$ref: "#/components/schemas/QueueName"}, description: Where a canary could see no outcome.}
        needs_reason: {type: boolean}
        needs_approval: {type: string, description: Why the job would wait for a second person.}
        notes: {type: array, items: {$ref: "#/components/schemas/GroupNote"}}
        stops_captures: {type: array, items: {$ref: "#/components/schemas/QueueName"}}
    GroupNote:
      type: object
      properties:
        vhost: {type: string}
        queue: {type: string}
        cause: {type: string}
        note: {type: string}
        actor: {type: string}
        at: {type: string, format: date-time}
    Destination:
      type: object
      properties:
        vhost: {type: string}
        queue: {type: string}
        exchange: {type: string}
        count: {type: integer}
        exists: {type: boolean, nullable: true}
        depth: {type: integer, nullable: true}
        consumers: {type: integer, nullable: true}
    LikelyQueue:
      type: object
      description: A queue that some of the messages with an unknown queue may have failed in. Nothing goes there unless you name it.
      properties:
        vhost: {type: string}
        queue: {type: string}
        why: {type: string}
        count: {type: integer}
    Change:
      type: object
      properties:
        field: {type: string}
        why: {type: string}
        count: {type: integer}
    Imported:
      type: object
      properties:
        imported: {type: integer}
        skipped: {type: integer, description: Messages that the ledger already had.}
        suspended: {type: integer, description: "Imported legs that were waiting to be sent, and are now dead."}
        lost: {type: string, description: "What another tool's format did not keep, such as header types."}

    Captures:
      type: object
      properties:
        captures: {type: array, items: {$ref: "#/components/schemas/Capture"}}
    Capture:
      type: object
      properties:
        vhost: {type: string}
        queue: {type: string}
        state: {type: string, enum: [capturing, waiting, refused, halted, done, stopped]}
        why: {type: string}
        since: {$ref: "#/components/schemas/Time"}
        taken: {type: integer}
        depth: {type: integer}
        first: {type: integer}
        copy: {type: boolean}
        configured: {type: boolean}
    Health:
      type: object
      properties:
        health: {type: string, enum: [well, unwell, unknown], description: It is well only on evidence.}
        why: {type: string, description: "What is wrong, or what is missing for an answer."}
        to_know: {type: string, description: What would make an unknown known.}
    Queues:
      type: object
      description: Its health is that of everything, whatever the rows.
      allOf: [{$ref: "#/components/schemas/Health"}]
      properties:
        as_of: {$ref: "#/components/schemas/Time"}
        listed: {type: boolean, description: Whether the management API listed the queues.}
        limits: {type: string, description: What the rows cannot show.}
        total: {type: integer, description: "The queues that fit, before the limit."}
        queues: {type: array, items: {$ref: "#/components/schemas/Queue"}}
    Queue:
      type: object
      description: A figure that is unknown is null.
      allOf: [{$ref: "#/components/schemas/Health"}]
      properties:
        vhost: {type: string}
        queue: {type: string}
        ready: {type: integer, nullable: true}
        unacked: {type: integer, nullable: true}
        consumers: {type: integer, nullable: true}
        unobserved_consumers: {type: integer, description: Those that go round the tap.}
        rate_in: {type: number, nullable: true, description: Messages a second.}
        rate_out: {type: number, nullable: true}
        dead: {type: integer}
        stuck: {type: integer, description: Those that were found. There may be others unless the health is well.}
        grade: {type: string, enum: [A, B, C, D, "?"]}
        tracked: {type: number, nullable: true, description: "From 0 to 1, the share of its latest deliveries that Tracker saw, with their publishes."}
        capture: {type: string, description: The state of its capture.}
        counted_at: {$ref: "#/components/schemas/Time"}
    Stuck:
      type: object
      allOf: [{$ref: "#/components/schemas/Health"}]
      properties:
        as_of: {$ref: "#/components/schemas/Time"}
        undelivered_seconds: {type: number}
        unanswered_seconds: {type: number}
        deliveries: {type: integer}
        total: {type: integer}
        groups: {type: array, items: {$ref: "#/components/schemas/StuckGroup"}}
        unjudged: {type: array, items: {$ref: "#/components/schemas/Unjudged"}}
        observed_queues: {type: integer, description: The queues that were looked at.}
        judged_since: {$ref: "#/components/schemas/Time"}
    StuckGroup:
      type: object
      properties:
        vhost: {type: string}
        queue: {type: string}
        kind: {type: string, enum: [undelivered, unanswered, looping]}
        count: {type: integer}
        at_least: {type: boolean}
        since: {$ref: "#/components/schemas/Time"}
        holders: {type: array, items: {$ref: "#/components/schemas/Holder"}}
        legs: {type: array, description: "The first few. There are none if only the broker's counts show the group.", items: {$ref: "#/components/schemas/StuckLeg"}}
    Holder:
      type: object
      properties:
        name: {type: string}
        count: {type: integer}
        since: {$ref: "#/components/schemas/Time"}
    StuckLeg:
      type: object
      properties:
        id: {type: string}
        message_id: {type: string}
        basis: {type: string, enum: [seen, inferred, unknown]}
        since: {$ref: "#/components/schemas/Time"}
        holder: {type: string}
        deliveries: {type: integer}
    Unjudged:
      type: object
      properties:
        vhost: {type: string}
        queue: {type: string}
        why: {type: string}
        to_know: {type: string}
    CopyRequest:
      type: object
      required: [id, queue, as_of]
      properties:
        id: {type: string}
        queue: {type: string}
        as_of: {$ref: "#/components/schemas/Time"}
        reason: {type: string}
    Checkup:
      type: object
      properties:
        routes: {type: array, items: {$ref: "#/components/schemas/GradedRoute"}}
        full: {type: boolean}
        management: {type: boolean}
        management_failure: {type: string}
    GradedRoute:
      type: object
      properties:
        vhost: {type: string}
        kind: {type: string, enum: [exchange, queue]}
        name: {type: string}
        grade: {type: string, enum: [A, B, C, D, "?"]}
        messages: {type: integer}
        clients: {type: array, items: {type: string}}
        settings_unknown: {type: boolean}
        findings: {type: array, items: {$ref: "#/components/schemas/Finding"}}
        fixed: {type: array, items: {$ref: "#/components/schemas/FixedFinding"}}
    FixedFinding:
      type: object
      description: A finding that its client's later traffic no longer shows.
      properties:
        check: {type: string}
        client: {type: string}
        last: {$ref: "#/components/schemas/Time"}
        messages_since: {type: integer}
    Finding:
      type: object
      properties:
        check: {type: string}
        grade: {type: string, enum: [B, C, D]}
        title: {type: string}
        client: {type: string}
        count: {type: integer}
        first: {$ref: "#/components/schemas/Time"}
        last: {$ref: "#/components/schemas/Time"}
        examples: {type: array, items: {type: string}}
        risk: {type: string}
        fix: {type: string}
        caveat: {type: string}
    Alerts:
      type: object
      properties:
        name: {type: string}
        webhook_format: {type: string, enum: ["", json, slack, pagerduty, alertmanager]}
        firing: {type: array, items: {$ref: "#/components/schemas/FiringAlert"}}
        alerts: {type: array, items: {$ref: "#/components/schemas/Alert"}}
        notifications: {type: array, items: {$ref: "#/components/schemas/Notification"}}
    FiringAlert:
      type: object
      description: An alert in one queue or exchange, or one that has no place.
      properties:
        alert: {type: string}
        vhost: {type: string}
        queue: {type: string}
        exchange: {type: string}
        level: {type: string, enum: [warning, critical]}
        summary: {type: string}
        value: {type: number, nullable: true}
        threshold: {type: number}
        since: {$ref: "#/components/schemas/Time"}
        calming: {type: boolean, description: "Its figure is back within the thresholds, and it is about to resolve."}
        unknown: {type: string, description: "Why it cannot be measured now, and so goes on firing."}
        silence: {type: string, description: The id of the silence that covers it.}
    Approval:
      type: object
      properties:
        why: {type: string, description: Why it has to wait.}
        lapses_at: {$ref: "#/components/schemas/Time"}
        by: {type: string, description: Who let it run.}
        at: {$ref: "#/components/schemas/Time"}
        reason: {type: string}
        override: {type: boolean}
    Review:
      type: object
      properties:
        job: {$ref: "#/components/schemas/Job"}
        preview: {$ref: "#/components/schemas/Preview"}
        edit: {$ref: "#/components/schemas/RequestedEdit"}
        cannot_approve: {type: string, description: Why the caller may not approve it.}
    RequestedEdit:
      type: object
      properties:
        id: {type: string}
        before: {$ref: "#/components/schemas/EditText"}
        after: {$ref: "#/components/schemas/EditText"}
        masked: {type: boolean, description: "Values are hidden, so a change in one does not show."}
    EditText:
      type: object
      properties:
        properties: {type: string, description: As JSON.}
        body: {type: string}
    ApproveRequest:
      type: object
      properties:
        reason: {type: string}
        override: {type: boolean, description: "For an admin. It needs a reason, and notifies the team."}
    ReasonRequest:
      type: object
      properties:
        reason: {type: string}
    RetryRules:
      type: object
      properties:
        rules: {type: array, items: {$ref: "#/components/schemas/RetryRule"}}
    RetryRule:
      type: object
      properties:
        id: {type: string}
        name: {type: string}
        queues: {type: array, items: {type: string}}
        cause: {type: string}
        after: {type: array, items: {type: string}}
        since: {$ref: "#/components/schemas/Time"}
        due: {type: integer, description: How many dead legs it is going to retry.}
        paused: {type: boolean}
        paused_by: {type: string}
        paused_at: {$ref: "#/components/schemas/Time"}
        reason: {type: string}
        paused_jobs: {type: array, items: {type: string}}
    Retry:
      type: object
      properties:
        rule: {type: string}
        attempts: {type: integer}
        of: {type: integer}
        why_not: {type: string, description: "Why there will be no other attempt. Without it, the leg's retry_at says when."}
    Silences:
      type: object
      properties:
        silences: {type: array, items: {$ref: "#/components/schemas/Silence"}}
    Silence:
      type: object
      properties:
        id: {type: string}
        alert: {type: string}
        queue: {type: string}
        at: {$ref: "#/components/schemas/Time"}
        until: {$ref: "#/components/schemas/Time"}
        actor: {type: string}
        reason: {type: string}
    Users:
      type: object
      properties:
        users: {type: array, items: {$ref: "#/components/schemas/User"}}
    User:
      allOf:
        - $ref: "#/components/schemas/NamedHolding"
        - type: object
          properties:
            changed: {$ref: "#/components/schemas/Time"}
            last_used: {$ref: "#/components/schemas/Time"}
    Tokens:
      type: object
      properties:
        tokens: {type: array, items: {$ref: "#/components/schemas/Token"}}
    Token:
      allOf:
        - $ref: "#/components/schemas/NamedHolding"
        - type: object
          properties:
            id: {type: string}
            created: {$ref: "#/components/schemas/Time"}
            last_used: {$ref: "#/components/schemas/Time"}
            configured: {type: boolean, description: Such a token is changed only in the configuration.}
    Holding:
      type: object
      description: A change keeps what it leaves out. A new user or token is by default a viewer of everything.
      properties:
        role: {type: string, enum: [publisher, viewer, operator, admin]}
        teams: {type: array, items: {type: string}, description: The teams that the role is limited to. An empty array is everything.}
    HolderName:
      type: object
      required: [name]
      properties:
        name: {type: string}
    NamedHolding:
      allOf: [{$ref: "#/components/schemas/HolderName"}, {$ref: "#/components/schemas/Holding"}]
    NewUser:
      allOf:
        - $ref: "#/components/schemas/NamedHolding"
        - {type: object, required: [password], properties: {password: {type: string, minLength: 12, maxLength: 256}}}
    PasswordReset:
      allOf:
        - $ref: "#/components/schemas/HolderName"
        - {type: object, required: [password], properties: {password: {type: string, minLength: 12, maxLength: 256}}}
    PasswordChange:
      type: object
      required: [old_password, password]
      properties:
        old_password: {type: string}
        password: {type: string, minLength: 12, maxLength: 256}
    NewToken:
      type: object
      properties:
        token: {type: string}
    Summary:
      type: object
      properties:
        dead: {type: integer}
        level: {type: string, enum: [ok, warning, critical]}
        alert: {type: string, description: The worst alert that is firing. It is empty with none.}
        health: {type: string, enum: [well, unwell, unknown]}
    Environments:
      type: object
      properties:
        environments: {type: array, items: {$ref: "#/components/schemas/Environment"}}
    Environment:
      type: object
      properties:
        name: {type: string}
        url: {type: string}
        summary: {nullable: true, allOf: [{$ref: "#/components/schemas/Summary"}], description: "Null without a fresh answer, and for a member of only some teams."}
        unknown: {type: string, description: Why there is no fresh answer.}
        asked_at: {$ref: "#/components/schemas/Time"}
    SilenceRequest:
      type: object
      description: It needs an alert, a queue or both.
      required: [for, reason]
      properties:
        alert: {type: string}
        queue: {type: string, description: A pattern of queues and exchanges.}
        for: {type: string, example: 2h, description: At most 30 days.}
        reason: {type: string}
    EndSilenceRequest:
      type: object
      properties:
        reason: {type: string}
    Alert:
      type: object
      description: An alert over all places. Its value is the sum of their counts, or else their worst figure.
      allOf: [{$ref: "#/components/schemas/Health"}]
      properties:
        name: {type: string}
        level: {type: string, enum: [ok, warning, critical]}
        "off": {type: boolean}
        summary: {type: string}
        value: {type: number, nullable: true}
        unit: {type: string, enum: [ratio, seconds, count, condition]}
        warning: {type: number}
        critical: {type: number}
        queues: {type: array, items: {type: string}}
        since: {$ref: "#/components/schemas/Time"}
    Notification:
      type: object
      properties:
        queues: {type: array, items: {type: string}}
        id: {type: string}
        at: {$ref: "#/components/schemas/Time"}
        alert: {type: string}
        status: {type: string, enum: [firing, resolved]}
        level: {type: string, enum: [warning, critical]}
        summary: {type: string}
        delivery: {type: string, enum: ["no webhook", waiting, sent, "given up"]}
        tries: {type: integer}
        failure: {type: string}
    Candidates:
      type: object
      properties:
        candidates: {type: array, items: {$ref: "#/components/schemas/Candidate"}}
    Candidate:
      type: object
      properties:
        vhost: {type: string}
        queue: {type: string}
        type: {type: string}
        depth: {type: integer}
        consumers: {type: integer}
        evidence: {type: string}
        refusal: {type: string}
        state: {type: string}
    QueueName:
      type: object
      required: [queue]
      properties:
        vhost: {type: string}
        queue: {type: string}
    StartRequest:
      allOf:
        - $ref: "#/components/schemas/StopRequest"
        - {type: object, properties: {first: {type: integer, minimum: 1}, copy: {type: boolean}, force: {type: boolean}}}
    StopRequest:
      allOf:
        - $ref: "#/components/schemas/QueueName"
        - {type: object, properties: {reason: {type: string}}}
    HandBackRequest:
      allOf:
        - $ref: "#/components/schemas/QueueName"
        - $ref: "#/components/schemas/Terms"
