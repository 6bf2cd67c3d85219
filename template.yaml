AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Tidegate, admission control for Slack, Linear and GitHub bots

Parameters:
  SecretName:
    Type: String
    Default: tidegate
    AllowedPattern: "[A-Za-z0-9/_+=.@-]+"
    Description: >-
      Name of a Secrets Manager secret in this account and region. It holds a JSON object of signing secrets
      and tokens, such as SLACK_SIGNING_SECRET and CONNECT_TOKEN. docs/settings.md lists them.
  SecretRevision:
    Type: String
    Default: "1"
    Description: Change this after changing the secret, so that every function restarts and reads it.
  MaxDetached:
    Type: Number
    Default: 1024
    MinValue: 1
    MaxValue: 1000000
    Description: The most events in flight, waiting or running, across the fleet.
  MaxDetachedPerTenant:
    Type: Number
    Default: 0
    MinValue: 0
    MaxValue: 1000000
    Description: The most events in flight for one tenant. 0 is no ceiling.
  TenantLimits:
    Type: String
    Default: ""
    AllowedPattern: "( ?(slack|linear|github|webhook):[^=,]{0,100}= ?[1-9][0-9]{0,6} ?,?){0,200}"
    MaxLength: 2700
    ConstraintDescription: >-
      must be written as slack:T123=200,linear:abc=5, and fit Lambda's 4 KB of variables.
      Give further tenants their limits with `tidegate limit set`.
    Description: Exceptions to the tenant ceiling, as slack:T123=200,linear:abc=5.
  Admission:
    Type: String
    Default: open
    AllowedValues: [open, closed, observe]
    Description: When closed, new deliveries are answered busy. With observe, what the limits would refuse is logged and admitted.
  DetachTimeout:
    Type: String
    Default: ""
    AllowedPattern: "(([0-9.]+(ms|s|m|h)? ?)+)?"
    Description: How long an event may hold its slots, waiting included. Empty is 6h, or four times HandlerTimeout if that is more.
  ExpiryGrace:
    Type: String
    Default: 60s
    AllowedPattern: "([0-9.]+(ms|s|m|h)? ?)+"
    Description: How long after that the sweeper frees them.
  HandlerTimeout:
    Type: String
    Default: ""
    AllowedPattern: "(([0-9.]+(ms|s|m|h)? ?)+)?"
    Description: The longest that one run may take. Empty is 1h for a run that reports back, and 5m for any other.
  Completion:
    Type: String
    Default: auto
    AllowedValues: [auto, response, callback]
    Description: How a run at a URL ends. With auto, the app's helper reports that, and with no helper its answer ends it.
  HeartbeatTimeout:
    Type: String
    Default: 60s
    AllowedPattern: "([0-9.]+(ms|s|m|h)? ?)+"
    Description: For a run that reports back, the silence that is taken for the app's crash.
  CallbackUrl:
    Type: String
    Default: ""
    AllowedPattern: "(https?://.+)?"
    Description: The address at which the app reaches this gate, if that is not the API's own.
  WorkerTimeout:
    Type: Number
    Default: 330
    MinValue: 3
    MaxValue: 900
    Description: The worker function's timeout in seconds. Keep it about 30 above HandlerTimeout, unless every run reports back.
  MaxAttempts:
    Type: Number
    Default: 3
    MinValue: 1
    MaxValue: 25
    Description: The failed runs that an event may have. A refusal by the app is not one.
  RetryBackoff:
    Type: String
    Default: 5s
    AllowedPattern: "([0-9.]+(ms|s|m|h)? ?)+"
    Description: The wait before the second run. It doubles after that.
  WorkerConcurrency:
    Type: Number
    Default: 50
    MinValue: 1
    MaxValue: 5000
    Description: >-
      Runs at once, for events and for commands each. Unless they report back, twice this, or four times with a
      target function, must leave the ingress room in the account's quota, which on a new account can be 10.
  MaxRunningPerTenant:
    Type: Number
    Default: 0
    MinValue: 0
    MaxValue: 5000
    Description: The most runs at once for one tenant, whose other events wait. 0 is no cap.
  BacklogShares:
    Type: String
    Default: "on"
    AllowedValues: ["on", "off"]
    Description: With off, one tenant may fill MaxDetached, up to its own ceiling.
  ParkAtRetry:
    Type: String
    Default: "3"
    AllowedValues: ["1", "2", "3", "off"]
    Description: The first of Slack's retries that is parked instead of being rejected.
  ParkTimeout:
    Type: String
    Default: 6h
    AllowedPattern: "([0-9.]+(ms|s|m|h)? ?)+"
    Description: How long an event may stay parked before it is dead-lettered.
  Strategy:
    Type: String
    Default: serial
    AllowedValues: [serial, concurrent, queue, debounce, burst, drop]
    Description: What happens to a message that overlaps another in its conversation.
  DebounceInterval:
    Type: String
    Default: 1500ms
    AllowedPattern: "([0-9.]+(ms|s|m|h)? ?)+"
    Description: The quiet time that the debounce and burst strategies wait for.
  DmConversation:
    Type: String
    Default: message
    AllowedValues: [message, channel]
    Description: With channel, the unthreaded messages of a Slack direct-message channel are one conversation.
  MergeTwins:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Run a Slack mention once, though it comes as both message and app_mention.
  Notices:
    Type: String
    Default: owed
    AllowedValues: [owed, all, forward, "off"]
    Description: Who is told that their event is waiting, was refused or has failed. With forward, the app is.
  WaitNoticeAfter:
    Type: String
    Default: 10s
    AllowedPattern: "([0-9.]+(ms|s|m|h)? ?)+"
    Description: With Notices=all or forward, how long an event waits before its person is told.
  TenantRate:
    Type: String
    Default: ""
    AllowedPattern: "(none|0|[1-9][0-9]{0,8} ?/ ?[0-9]{0,7}[a-z]+)?"
    ConstraintDescription: must be written as 500/d, 30/h or 5/m
    Description: The most runs that a tenant may start in a window, as 500/d, 30/h or 5/m. Empty is no limit.
  MaxBotTurns:
    Type: Number
    Default: 0
    MinValue: 0
    MaxValue: 1000
    Description: The most messages from bots that run in a row in one conversation. 0 is no limit.
  StopWords:
    Type: String
    Default: ""
    Description: Whole messages and reactions that stop their conversation, such as stop,!stop,:octagonal_sign:.
  Dispatch:
    Type: String
    Default: deferred
    AllowedValues: [deferred, sync]
    Description: With sync, everything is passed straight through and the limits are ignored.
  PassThrough:
    Type: String
    Default: default
    Description: Shapes and event types that are answered in place, as default,/deploy,block_actions/open_form.
  SlackTarget:
    Type: String
    Default: ""
    AllowedPattern: "(https?://.+|connect)?"
    Description: URL of the app that handles Slack's events, or connect for one behind `tidegate connect`.
  SlackTargetFunction:
    Type: String
    Default: ""
    AllowedPattern: "(arn:[a-z-]+:lambda:.+)?"
    Description: Or the ARN of a Lambda function that does, which Tidegate is then allowed to invoke.
  Target404:
    Type: String
    Default: check
    AllowedValues: [check, unhandled]
    Description: With check, a 404 from Slack's target ends an event only if the target then answers a handshake.
  KeepErrorBody:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Whether the start of a failing target's answer is logged and stored. It can hold users' text.
  LinearTarget:
    Type: String
    Default: ""
    AllowedPattern: "(https?://.+|connect)?"
    Description: URL of the app that handles Linear's events, or connect.
  LinearTargetFunction:
    Type: String
    Default: ""
    AllowedPattern: "(arn:[a-z-]+:lambda:.+)?"
    Description: Or the ARN of a Lambda function that does, which Tidegate is then allowed to invoke.
  SlackEvents:
    Type: String
    Default: ""
    Description: The only Slack events to admit, as app_mention,message. Empty admits all.
  LinearEvents:
    Type: String
    Default: ""
    Description: The only Linear events to admit, as AgentSessionEvent,Comment/create. Empty admits all.
  LinearAppUserIds:
    Type: String
    Default: ""
    Description: The bot's own Linear user ids, whose actions are ignored.
  SlackApiUrl:
    Type: String
    Default: https://slack.com/api
    Description: Where replies go. GovSlack has its own host.
  LinearApiUrl:
    Type: String
    Default: https://api.linear.app/graphql
  GitHubTarget:
    Type: String
    Default: ""
    AllowedPattern: "(https?://.+|connect)?"
    Description: URL of the app that handles GitHub's events, or connect.
  GitHubTargetFunction:
    Type: String
    Default: ""
    AllowedPattern: "(arn:[a-z-]+:lambda:.+)?"
    Description: Or the ARN of a Lambda function that does.
  GitHubEvents:
    Type: String
    Default: ""
    Description: The only GitHub events to admit, as issue_comment,pull_request/opened. Empty admits all.
  GitHubAppSlug:
    Type: String
    Default: ""
    Description: The name by which people mention the app.
  GitHubApiUrl:
    Type: String
    Default: https://api.github.com
    Description: For Enterprise Server, https://HOST/api/v3.
  WebhookTarget:
    Type: String
    Default: ""
    AllowedPattern: "(https?://.+|connect)?"
    Description: URL of the app that handles Standard Webhooks, or connect.
  WebhookTargetFunction:
    Type: String
    Default: ""
    AllowedPattern: "(arn:[a-z-]+:lambda:.+)?"
    Description: Or the ARN of a Lambda function that does.
  WebhookEvents:
    Type: String
    Default: ""
    Description: The only types of those to admit. Empty admits all.
  WebhookTenant:
    Type: String
    Default: ""
    AllowedPattern: "(/.+)?"
    Description: A JSON pointer to the tenant in a body, as /data/account_id.
  WebhookConversation:
    Type: String
    Default: ""
    AllowedPattern: "(/.+)?"
  WebhookPerson:
    Type: String
    Default: ""
    AllowedPattern: "(/.+)?"
  Architecture:
    Type: String
    Default: x86_64
    AllowedValues: [x86_64, arm64]
  WorkerMemory:
    Type: Number
    Default: 256
    MinValue: 128
    MaxValue: 10240
    Description: In MB. Raise it for a Rust handler that needs more.
  SwitchboardMemory:
    Type: Number
    Default: 128
    MinValue: 128
    MaxValue: 10240
    Description: In MB. Each connector keeps one instance waiting, so this sets what an idle connector costs.
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731]
  AlarmTopic:
    Type: String
    Default: ""
    Description: The ARN of an SNS topic for the alarms. Without one, they only change state.
  OldestWaitAlarmSeconds:
    Type: Number
    Default: 900
    MinValue: 1
    Description: How long an event may wait in line for a worker. Keep it well under DetachTimeout.

Conditions:
  HasAlarmTopic: !Not [!Equals [!Ref AlarmTopic, ""]]
  HasCallbackUrl: !Not [!Equals [!Ref CallbackUrl, ""]]
  # As for an account whose Lambda concurrency is 10, where the ingress needs what is left.
  HasFewWorkers: !Or [!Equals [!Ref WorkerConcurrency, "1"], !Equals [!Ref WorkerConcurrency, "2"]]
  InvokesSlackTarget: !Not [!Equals [!Ref SlackTargetFunction, ""]]
  InvokesLinearTarget: !Not [!Equals [!Ref LinearTargetFunction, ""]]
  InvokesGitHubTarget: !Not [!Equals [!Ref GitHubTargetFunction, ""]]
  InvokesWebhookTarget: !Not [!Equals [!Ref WebhookTargetFunction, ""]]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [!Ref Architecture]
    Environment:
      Variables:
        # The SDK makes many small allocations, which a larger cache serves with less CPU.
        GLIBC_TUNABLES: glibc.malloc.tcache_count=256
        STACK_NAME: !Ref AWS::StackName
        SECRET_ID: !Ref SecretName
        SECRET_REVISION: !Ref SecretRevision
        MAX_DETACHED: !Ref MaxDetached
        MAX_DETACHED_PER_TENANT: !Ref MaxDetachedPerTenant
        TENANT_LIMITS: !Ref TenantLimits
        ADMISSION: !Ref Admission
        DETACH_TIMEOUT: !Ref DetachTimeout
        EXPIRY_GRACE: !Ref ExpiryGrace
        HANDLER_TIMEOUT: !Ref HandlerTimeout
        COMPLETION: !Ref Completion
        HEARTBEAT_TIMEOUT: !Ref HeartbeatTimeout
        WORKER_TIMEOUT: !Ref WorkerTimeout
        MAX_ATTEMPTS: !Ref MaxAttempts
        RETRY_BACKOFF: !Ref RetryBackoff
        WORKER_CONCURRENCY: !Ref WorkerConcurrency
        MAX_RUNNING_PER_TENANT: !Ref MaxRunningPerTenant
        BACKLOG_SHARES: !Ref BacklogShares
        PARK_AT_RETRY: !Ref ParkAtRetry
        PARK_TIMEOUT: !Ref ParkTimeout
        STRATEGY: !Ref Strategy
        DEBOUNCE_INTERVAL: !Ref DebounceInterval
        DM_CONVERSATION: !Ref DmConversation
        MERGE_TWINS: !Ref MergeTwins
        NOTICES: !Ref Notices
        WAIT_NOTICE_AFTER: !Ref WaitNoticeAfter
        TENANT_RATE: !Ref TenantRate
        MAX_BOT_TURNS: !Ref MaxBotTurns
        STOP_WORDS: !Ref StopWords
        DISPATCH: !Ref Dispatch
        PASS_THROUGH: !Ref PassThrough
        SLACK_API_URL: !Ref SlackApiUrl
        LINEAR_API_URL: !Ref LinearApiUrl
        SLACK_TARGET: !If [InvokesSlackTarget, !Ref SlackTargetFunction, !Ref SlackTarget]
        LINEAR_TARGET: !If [InvokesLinearTarget, !Ref LinearTargetFunction, !Ref LinearTarget]
        TARGET_404: !Ref Target404
        KEEP_ERROR_BODY: !Ref KeepErrorBody
        SLACK_EVENTS: !Ref SlackEvents
        LINEAR_EVENTS: !Ref LinearEvents
        LINEAR_APP_USER_IDS: !Ref LinearAppUserIds
        GITHUB_TARGET: !If [InvokesGitHubTarget, !Ref GitHubTargetFunction, !Ref GitHubTarget]
        GITHUB_EVENTS: !Ref GitHubEvents
        GITHUB_APP_SLUG: !Ref GitHubAppSlug
        GITHUB_API_URL: !Ref GitHubApiUrl
        WEBHOOK_TARGET: !If [InvokesWebhookTarget, !Ref WebhookTargetFunction, !Ref WebhookTarget]
        WEBHOOK_EVENTS: !Ref WebhookEvents
        WEBHOOK_TENANT: !Ref WebhookTenant
        WEBHOOK_CONVERSATION: !Ref WebhookConversation
        WEBHOOK_PERSON: !Ref WebhookPerson
        COUNTERS_TABLE: !Ref CountersTable
        EVENTS_TABLE: !Ref EventsTable
        BODIES_TABLE: !Ref BodiesTable
        SCHEDULE_TABLE: !Ref ScheduleTable
        USAGE_TABLE: !Ref UsageTable
        QUEUE_URL: !Ref MainQueue
        EXPRESS_QUEUE_URL: !Ref ExpressQueue
        STOP_QUEUE_URL: !Ref StopQueue
        RUN_QUEUE_URL: !Ref RunQueue
        STEP_QUEUE_URL: !Ref StepQueue
        BELL_QUEUE_URL: !Ref BellQueue
        PARKED_QUEUE_URL: !Ref ParkedQueue
        DEAD_LETTER_QUEUE_URL: !Ref DeadLetterQueue

Resources:
  # Functions

  Api:
    Type: AWS::Serverless::HttpApi

  Ingress:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: ingress}
    Properties:
      CodeUri: .
      MemorySize: 512
      Timeout: 5
      Role: !GetAtt IngressRole.Arn
      LoggingConfig: {LogGroup: !Ref Logs}
      Events:
        # Every platform's webhooks, and callbacks. The switchboard's route is narrower, and so comes first.
        Posts: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: POST, Path: "/{proxy+}"}}
        Health: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: GET, Path: /healthz}}

  Worker:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: worker}
    Properties:
      CodeUri: .
      MemorySize: !Ref WorkerMemory
      Timeout: !Ref WorkerTimeout
      Role: !GetAtt WorkerRole.Arn
      # Each run's end starts the next through the worker's own queues, and Lambda would stop that chain at 16.
      RecursiveLoop: Allow
      LoggingConfig: {LogGroup: !Ref Logs}
      Environment:
        Variables:
          # Not in Globals: the API depends on the ingress, so that would be a cycle.
          CALLBACK_URL: !If [HasCallbackUrl, !Ref CallbackUrl, !GetAtt Api.ApiEndpoint]
      Events:
        Main:
          Type: SQS
          Properties:
            Queue: !GetAtt MainQueue.Arn
            BatchSize: 1
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !If [HasFewWorkers, 2, 100]}
        Express:
          Type: SQS
          Properties:
            Queue: !GetAtt ExpressQueue.Arn
            BatchSize: 1
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !If [HasFewWorkers, 2, 100]}
        Stops:
          Type: SQS
          Properties:
            Queue: !GetAtt StopQueue.Arn
            BatchSize: 1
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !If [HasFewWorkers, 2, 100]}
        Parked:
          Type: SQS
          Properties:
            Queue: !GetAtt ParkedQueue.Arn
            BatchSize: 1
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !If [HasFewWorkers, 2, 100]}
        # Permits bound the runs.
        Runs:
          Type: SQS
          Properties:
            Queue: !GetAtt RunQueue.Arn
            BatchSize: 1
            FunctionResponseTypes: [ReportBatchItemFailures]
        Steps:
          Type: SQS
          Properties:
            Queue: !GetAtt StepQueue.Arn
            BatchSize: 1
            FunctionResponseTypes: [ReportBatchItemFailures]
            ScalingConfig: {MaximumConcurrency: !If [HasFewWorkers, 2, 100]}

  # Connectors' long polls, which must not take the ingress's invocations. It is the worker's binary.
  Switchboard:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: worker}
    Properties:
      CodeUri: .
      MemorySize: !Ref SwitchboardMemory
      Timeout: 29
      Role: !GetAtt SwitchboardRole.Arn
      LoggingConfig: {LogGroup: !Ref Logs}
      Environment:
        Variables:
          SERVES_CONNECTORS: "true"
      Events:
        Connect: {Type: HttpApi, Properties: {ApiId: !Ref Api, Method: POST, Path: "/connect/{proxy+}"}}

  Sweeper:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: rust-cargolambda
      BuildProperties: {Binary: sweeper}
    Properties:
      CodeUri: .
      MemorySize: 256
      # It admits parked events for as long as any wait, up to just before the next sweep.
      Timeout: 58
      Role: !GetAtt SweeperRole.Arn
      LoggingConfig: {LogGroup: !Ref Logs}
      # The next sweep is the retry.
      EventInvokeConfig: {MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60}
      Events:
        EachMinute: {Type: Schedule, Properties: {Schedule: rate(1 minute)}}

  # One group, so that one query follows an event from the ingress to its end.
  Logs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  # State

  # No TTL here: a counter that vanished would forget slots that are still held.
  CountersTable:
    Type: AWS::DynamoDB::Table
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{AttributeName: pk, AttributeType: S}]
      KeySchema: [{AttributeName: pk, KeyType: HASH}]

  EventsTable:
    Type: AWS::DynamoDB::Table
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{AttributeName: pk, AttributeType: S}]
      KeySchema: [{AttributeName: pk, KeyType: HASH}]
      TimeToLiveSpecification: {AttributeName: expires_at, Enabled: true}

  # Users' text and runs' checkpoints, while their event is unfinished or a dead letter. It has no backups, so that deleted means gone.
  BodiesTable:
    Type: AWS::DynamoDB::Table
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{AttributeName: pk, AttributeType: S}]
      KeySchema: [{AttributeName: pk, KeyType: HASH}]
      TimeToLiveSpecification: {AttributeName: expires_at, Enabled: true}

  # Permits, brakes, lines, conversations, connectors, parked events, dead letters, and tenants' rules and rates.
  ScheduleTable:
    Type: AWS::DynamoDB::Table
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{AttributeName: pk, AttributeType: S}, {AttributeName: sk, AttributeType: S}]
      KeySchema: [{AttributeName: pk, KeyType: HASH}, {AttributeName: sk, KeyType: RANGE}]
      TimeToLiveSpecification: {AttributeName: expires_at, Enabled: true}

  # What runs have used and cost. It is kept for 400 days, so it is apart from what operators scan.
  UsageTable:
    Type: AWS::DynamoDB::Table
    Properties:
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions: [{AttributeName: pk, AttributeType: S}, {AttributeName: sk, AttributeType: S}]
      KeySchema: [{AttributeName: pk, KeyType: HASH}, {AttributeName: sk, KeyType: RANGE}]
      TimeToLiveSpecification: {AttributeName: expires_at, Enabled: true}

  # Visibility is the worker's timeout; the usual six times that would outlast a ticket.
  # The redrive policy is only a backstop, set high because outages and throttling use up receives.
  MainQueue:
    Type: AWS::SQS::Queue
    Properties:
      FifoQueue: true
      DeduplicationScope: messageGroup
      FifoThroughputLimit: perMessageGroupId
      SqsManagedSseEnabled: true
      MaximumMessageSize: 1048576
      MessageRetentionPeriod: 518400
      VisibilityTimeout: !Ref WorkerTimeout
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn, maxReceiveCount: 500}

  ExpressQueue:
    Type: AWS::SQS::Queue
    Properties:
      FifoQueue: true
      DeduplicationScope: messageGroup
      FifoThroughputLimit: perMessageGroupId
      SqsManagedSseEnabled: true
      MaximumMessageSize: 1048576
      MessageRetentionPeriod: 518400
      VisibilityTimeout: !Ref WorkerTimeout
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn, maxReceiveCount: 500}

  StopQueue:
    Type: AWS::SQS::Queue
    Properties:
      FifoQueue: true
      DeduplicationScope: messageGroup
      FifoThroughputLimit: perMessageGroupId
      SqsManagedSseEnabled: true
      MaximumMessageSize: 1048576
      MessageRetentionPeriod: 518400
      VisibilityTimeout: !Ref WorkerTimeout
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetterQueue.Arn, maxReceiveCount: 500}

  # These two say only where to look. If one is lost, the sweeper finds its event.
  RunQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 86400
      VisibilityTimeout: !Ref WorkerTimeout

  StepQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 86400
      VisibilityTimeout: !Ref WorkerTimeout

  # Its messages end connectors' polls, and are of no use after a few seconds.
  BellQueue:
    Type: AWS::SQS::Queue
    Properties:
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 60

  ParkedQueue:
    Type: AWS::SQS::Queue
    Properties:
      FifoQueue: true
      DeduplicationScope: messageGroup
      FifoThroughputLimit: perMessageGroupId
      SqsManagedSseEnabled: true
      MaximumMessageSize: 1048576
      MessageRetentionPeriod: 345600
      VisibilityTimeout: !Ref WorkerTimeout

  DeadLetterQueue:
    Type: AWS::SQS::Queue
    Properties:
      FifoQueue: true
      DeduplicationScope: messageGroup
      FifoThroughputLimit: perMessageGroupId
      SqsManagedSseEnabled: true
      MaximumMessageSize: 1048576
      MessageRetentionPeriod: 1209600

  # Permissions. The roles are written out because SAM's own allow every queue and log group.

  IngressRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      Policies:
        - PolicyName: ingress
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt Logs.Arn
              - Effect: Allow
                Action: "secretsmanager:GetSecretValue"
                Resource: !Sub "arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${SecretName}-??????"
              - Effect: Allow
                Action: ["dynamodb:UpdateItem", "dynamodb:DeleteItem", "dynamodb:GetItem", "dynamodb:BatchGetItem"]
                Resource: !GetAtt CountersTable.Arn
              - Effect: Allow
                Action: ["dynamodb:UpdateItem", "dynamodb:GetItem"]
                Resource: !GetAtt EventsTable.Arn
              - Effect: Allow
                Action: ["dynamodb:UpdateItem", "dynamodb:DeleteItem", "dynamodb:GetItem", "dynamodb:Query"]
                Resource: !GetAtt ScheduleTable.Arn
              - Effect: Allow
                Action: ["dynamodb:UpdateItem", "dynamodb:GetItem"]
                Resource: !GetAtt UsageTable.Arn
              # For checkpoints, the messages that a run takes, what is passed through a connector, and parking while SQS fails.
              - Effect: Allow
                Action: ["dynamodb:UpdateItem", "dynamodb:DeleteItem", "dynamodb:GetItem"]
                Resource: !GetAtt BodiesTable.Arn
              # For the callbacks of runs that release 0.1 began, whose messages are still on their queues.
              - Effect: Allow
                Action: "sqs:ChangeMessageVisibility"
                Resource: [!GetAtt MainQueue.Arn, !GetAtt ExpressQueue.Arn, !GetAtt StopQueue.Arn]
              - Effect: Allow
                Action: "sqs:SendMessage"
                Resource: [!GetAtt MainQueue.Arn, !GetAtt ExpressQueue.Arn, !GetAtt StopQueue.Arn, !GetAtt StepQueue.Arn, !GetAtt ParkedQueue.Arn, !GetAtt BellQueue.Arn]
              # To open the connection while the function starts.
              - Effect: Allow
                Action: "sqs:GetQueueAttributes"
                Resource: !GetAtt MainQueue.Arn
              - !If [InvokesSlackTarget, {Effect: Allow, Action: "lambda:InvokeFunction", Resource: !Ref SlackTargetFunction}, !Ref "AWS::NoValue"]
              - !If [InvokesLinearTarget, {Effect: Allow, Action: "lambda:InvokeFunction", Resource: !Ref LinearTargetFunction}, !Ref "AWS::NoValue"]
              - !If [InvokesGitHubTarget, {Effect: Allow, Action: "lambda:InvokeFunction", Resource: !Ref GitHubTargetFunction}, !Ref "AWS::NoValue"]
              - !If [InvokesWebhookTarget, {Effect: Allow, Action: "lambda:InvokeFunction", Resource: !Ref WebhookTargetFunction}, !Ref "AWS::NoValue"]

  WorkerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      Policies:
        - PolicyName: worker
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt Logs.Arn
              - Effect: Allow
                Action: "secretsmanager:GetSecretValue"
                Resource: !Sub "arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${SecretName}-??????"
              - Effect: Allow
                Action: ["dynamodb:UpdateItem", "dynamodb:DeleteItem", "dynamodb:GetItem", "dynamodb:BatchGetItem"]
                Resource: !GetAtt CountersTable.Arn
              - Effect: Allow
                Action: ["dynamodb:UpdateItem", "dynamodb:GetItem"]
                Resource: !GetAtt EventsTable.Arn
              - Effect: Allow
                Action: ["dynamodb:UpdateItem", "dynamodb:DeleteItem", "dynamodb:GetItem"]
                Resource: !GetAtt BodiesTable.Arn
              - Effect: Allow
                Action: ["dynamodb:UpdateItem", "dynamodb:DeleteItem", "dynamodb:GetItem", "dynamodb:Query"]
                Resource: [!GetAtt ScheduleTable.Arn, !GetAtt UsageTable.Arn]
              # To finish an erasure.
              - Effect: Allow
                Action: "dynamodb:Scan"
                Resource: [!GetAtt EventsTable.Arn, !GetAtt BodiesTable.Arn]
              - Effect: Allow
                Action: ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:ChangeMessageVisibility", "sqs:GetQueueAttributes"]
                Resource: [!GetAtt MainQueue.Arn, !GetAtt ExpressQueue.Arn, !GetAtt StopQueue.Arn, !GetAtt ParkedQueue.Arn, !GetAtt RunQueue.Arn, !GetAtt StepQueue.Arn]
              # Forwarded notices go on the queue for stops.
              - Effect: Allow
                Action: "sqs:SendMessage"
                Resource: [!GetAtt RunQueue.Arn, !GetAtt StepQueue.Arn, !GetAtt DeadLetterQueue.Arn, !GetAtt StopQueue.Arn, !GetAtt BellQueue.Arn]
              - !If [InvokesSlackTarget, {Effect: Allow, Action: "lambda:InvokeFunction", Resource: !Ref SlackTargetFunction}, !Ref "AWS::NoValue"]
              - !If [InvokesLinearTarget, {Effect: Allow, Action: "lambda:InvokeFunction", Resource: !Ref LinearTargetFunction}, !Ref "AWS::NoValue"]
              - !If [InvokesGitHubTarget, {Effect: Allow, Action: "lambda:InvokeFunction", Resource: !Ref GitHubTargetFunction}, !Ref "AWS::NoValue"]
              - !If [InvokesWebhookTarget, {Effect: Allow, Action: "lambda:InvokeFunction", Resource: !Ref WebhookTargetFunction}, !Ref "AWS::NoValue"]

  # It starts runs as a worker does, and ends the events that turn out not to run.
  SwitchboardRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      Policies:
        - PolicyName: switchboard
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt Logs.Arn
              - Effect: Allow
                Action: "secretsmanager:GetSecretValue"
                Resource: !Sub "arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${SecretName}-??????"
              - Effect: Allow
                Action: ["dynamodb:UpdateItem", "dynamodb:DeleteItem", "dynamodb:GetItem", "dynamodb:BatchGetItem"]
                Resource: !GetAtt CountersTable.Arn
              - Effect: Allow
                Action: ["dynamodb:UpdateItem", "dynamodb:GetItem"]
                Resource: !GetAtt EventsTable.Arn
              - Effect: Allow
                Action: ["dynamodb:UpdateItem", "dynamodb:DeleteItem", "dynamodb:GetItem"]
                Resource: !GetAtt BodiesTable.Arn
              - Effect: Allow
                Action: ["dynamodb:UpdateItem", "dynamodb:DeleteItem", "dynamodb:GetItem", "dynamodb:Query"]
                Resource: [!GetAtt ScheduleTable.Arn, !GetAtt UsageTable.Arn]
              - Effect: Allow
                Action: ["sqs:ReceiveMessage", "sqs:DeleteMessage"]
                Resource: !GetAtt BellQueue.Arn
              - Effect: Allow
                Action: "sqs:SendMessage"
                Resource: [!GetAtt RunQueue.Arn, !GetAtt StepQueue.Arn, !GetAtt StopQueue.Arn, !GetAtt BellQueue.Arn]

  SweeperRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      Policies:
        - PolicyName: sweeper
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: !GetAtt Logs.Arn
              - Effect: Allow
                Action: ["dynamodb:Scan", "dynamodb:UpdateItem", "dynamodb:DeleteItem", "dynamodb:GetItem", "dynamodb:BatchGetItem"]
                Resource: !GetAtt CountersTable.Arn
              - Effect: Allow
                Action: ["dynamodb:UpdateItem", "dynamodb:GetItem"]
                Resource: !GetAtt EventsTable.Arn
              - Effect: Allow
                Action: ["dynamodb:UpdateItem", "dynamodb:DeleteItem", "dynamodb:GetItem", "dynamodb:Query"]
                Resource: !GetAtt ScheduleTable.Arn
              # To move on what a fault has stranded.
              - Effect: Allow
                Action: "sqs:SendMessage"
                Resource: [!GetAtt RunQueue.Arn, !GetAtt StepQueue.Arn]
              - Effect: Allow
                Action: ["dynamodb:UpdateItem", "dynamodb:DeleteItem", "dynamodb:GetItem"]
                Resource: !GetAtt BodiesTable.Arn
              - Effect: Allow
                Action: ["sqs:ReceiveMessage", "sqs:DeleteMessage"]
                Resource: !GetAtt DeadLetterQueue.Arn
              - Effect: Allow
                Action: "sqs:SendMessage"
                Resource: [!GetAtt MainQueue.Arn, !GetAtt ExpressQueue.Arn, !GetAtt StopQueue.Arn]

  # Alarms. docs/runbook.md has an entry for each.

  SlackFailedAnswersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Over half of the answers to Slack's events fail. At 95% for an hour, Slack switches the app off.
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      Namespace: Tidegate
      MetricName: FailedAnswers
      Dimensions: [{Name: stack, Value: !Ref "AWS::StackName"}, {Name: adapter, Value: slack}]
      Statistic: Average
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0.5
      Period: 300
      EvaluationPeriods: 2
      TreatMissingData: notBreaching

  LinearFailedAnswersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Over half of the answers to Linear fail. Linear may disable the webhook.
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      Namespace: Tidegate
      MetricName: FailedAnswers
      Dimensions: [{Name: stack, Value: !Ref "AWS::StackName"}, {Name: adapter, Value: linear}]
      Statistic: Average
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0.5
      Period: 300
      EvaluationPeriods: 2
      TreatMissingData: notBreaching

  GitHubFailedAnswersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: A delivery was neither admitted nor parked. GitHub sends it again only after `tidegate redeliver github`.
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      Namespace: Tidegate
      MetricName: FailedAnswers
      Dimensions: [{Name: stack, Value: !Ref "AWS::StackName"}, {Name: adapter, Value: github}]
      Statistic: Sum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      Period: 300
      EvaluationPeriods: 1
      TreatMissingData: notBreaching

  WebhookFailedAnswersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Over half of the answers to Standard Webhooks fail. The sender may give up.
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      Namespace: Tidegate
      MetricName: FailedAnswers
      Dimensions: [{Name: stack, Value: !Ref "AWS::StackName"}, {Name: adapter, Value: webhook}]
      Statistic: Average
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0.5
      Period: 300
      EvaluationPeriods: 2
      TreatMissingData: notBreaching

  ParkedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: An event has been parked for over half an hour.
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      Namespace: Tidegate
      MetricName: OldestParked
      Dimensions: [{Name: stack, Value: !Ref "AWS::StackName"}]
      Statistic: Maximum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 1800
      Period: 300
      EvaluationPeriods: 1
      TreatMissingData: notBreaching

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: There are dead letters.
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      Namespace: Tidegate
      MetricName: DeadLetters
      Dimensions: [{Name: stack, Value: !Ref "AWS::StackName"}]
      Statistic: Maximum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      Period: 300
      EvaluationPeriods: 1
      TreatMissingData: notBreaching

  OldestWaitAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: An admitted event has waited a long time for a worker.
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      Namespace: Tidegate
      MetricName: OldestWait
      Dimensions: [{Name: stack, Value: !Ref "AWS::StackName"}]
      Statistic: Maximum
      ComparisonOperator: GreaterThanThreshold
      Threshold: !Ref OldestWaitAlarmSeconds
      Period: 300
      EvaluationPeriods: 1
      TreatMissingData: notBreaching

  OutageAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The app has taken no work for three minutes, from one tenant or from all. Their events wait, and can expire.
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      Namespace: Tidegate
      MetricName: LongestHold
      Dimensions: [{Name: stack, Value: !Ref "AWS::StackName"}]
      Statistic: Maximum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 180
      Period: 60
      EvaluationPeriods: 1
      TreatMissingData: notBreaching

  NoConnectorAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: For three minutes, events have waited because no connector is running beside an app that is up.
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      Namespace: Tidegate
      MetricName: WithoutConnector
      Dimensions: [{Name: stack, Value: !Ref "AWS::StackName"}]
      Statistic: Maximum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      Period: 60
      EvaluationPeriods: 3
      TreatMissingData: notBreaching

  SweptTicketsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Tickets held slots, and no worker took their events in.
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      Namespace: Tidegate
      MetricName: SweptTickets
      Dimensions: [{Name: stack, Value: !Ref "AWS::StackName"}]
      Statistic: Sum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      Period: 300
      EvaluationPeriods: 1
      TreatMissingData: notBreaching

  BadSignaturesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Many requests cannot be verified. A signing secret may be wrong or missing.
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      Namespace: Tidegate
      MetricName: BadSignatures
      Dimensions: [{Name: stack, Value: !Ref "AWS::StackName"}]
      Statistic: Sum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 20
      Period: 300
      EvaluationPeriods: 1
      TreatMissingData: notBreaching

  IngressErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The ingress crashed, timed out or could not start.
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref Ingress}]
      Statistic: Sum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      Period: 300
      EvaluationPeriods: 1
      TreatMissingData: notBreaching

  WorkerErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The worker crashed, timed out or could not start.
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref Worker}]
      Statistic: Sum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      Period: 300
      EvaluationPeriods: 1
      TreatMissingData: notBreaching

  SweeperErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The sweeper crashed, timed out or could not start.
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref Sweeper}]
      Statistic: Sum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      Period: 300
      EvaluationPeriods: 1
      TreatMissingData: notBreaching

  SwitchboardErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The switchboard crashed, timed out or could not start.
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref Switchboard}]
      Statistic: Sum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      Period: 300
      EvaluationPeriods: 1
      TreatMissingData: notBreaching

  IngressThrottlesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Lambda is throttling the ingress.
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      Namespace: AWS/Lambda
      MetricName: Throttles
      Dimensions: [{Name: FunctionName, Value: !Ref Ingress}]
      Statistic: Sum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      Period: 300
      EvaluationPeriods: 1
      TreatMissingData: notBreaching

  WorkerThrottlesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Lambda is throttling the worker.
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      Namespace: AWS/Lambda
      MetricName: Throttles
      Dimensions: [{Name: FunctionName, Value: !Ref Worker}]
      Statistic: Sum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      Period: 300
      EvaluationPeriods: 1
      TreatMissingData: notBreaching

  SweeperThrottlesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Lambda is throttling the sweeper.
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      Namespace: AWS/Lambda
      MetricName: Throttles
      Dimensions: [{Name: FunctionName, Value: !Ref Sweeper}]
      Statistic: Sum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      Period: 300
      EvaluationPeriods: 1
      TreatMissingData: notBreaching

  SwitchboardThrottlesAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Lambda is throttling the switchboard.
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopic], !Ref AWS::NoValue]
      Namespace: AWS/Lambda
      MetricName: Throttles
      Dimensions: [{Name: FunctionName, Value: !Ref Switchboard}]
      Statistic: Sum
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      Period: 300
      EvaluationPeriods: 1
      TreatMissingData: notBreaching

  # In a row of metrics, "..." stands for all but the end of the row before.
  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardName: !Sub "${AWS::StackName}-${AWS::Region}"
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "In flight", "region": "${AWS::Region}", "period": 60, "stat": "Maximum", "metrics": [
            ["Tidegate", "InFlight", "stack", "${AWS::StackName}"],
            ["Tidegate", "Running", "stack", "${AWS::StackName}"],
            ["Tidegate", "Waiting", "stack", "${AWS::StackName}"],
            ["Tidegate", "Limit", "stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Share of answers that fail", "region": "${AWS::Region}", "period": 60, "stat": "Average", "metrics": [
            ["Tidegate", "FailedAnswers", "stack", "${AWS::StackName}", "adapter", "slack"],
            ["...", "linear"],
            ["...", "github"],
            ["...", "webhook"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Rejections", "region": "${AWS::Region}", "period": 60, "stat": "Sum", "metrics": [
            ["Tidegate", "Rejections", "stack", "${AWS::StackName}", "reason", "global_limit"],
            ["...", "tenant_limit"],
            ["...", "fair_share"],
            ["...", "stop_limit"],
            ["...", "closed"],
            ["...", "store_unavailable"],
            ["...", "queue_unavailable"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Outcomes", "region": "${AWS::Region}", "period": 60, "stat": "Sum", "metrics": [
            ["Tidegate", "Outcomes", "stack", "${AWS::StackName}", "outcome", "handled"],
            ["...", "unhandled"],
            ["...", "duplicate"],
            ["...", "superseded"],
            ["...", "batched"],
            ["...", "over-rate"],
            ["...", "bot-loop"],
            ["...", "dropped"],
            ["...", "cancelled"],
            ["...", "dead-lettered"],
            ["...", "parked"],
            ["...", "blocked"],
            ["...", "unconfirmed"],
            ["...", "passed-through"],
            ["...", "unanswered"],
            ["...", "malformed"],
            ["...", "too-large"],
            ["...", "ignored"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Wait and run times, p99", "region": "${AWS::Region}", "period": 60, "stat": "p99", "metrics": [
            ["Tidegate", "WaitTime", "stack", "${AWS::StackName}"],
            ["Tidegate", "RunTime", "stack", "${AWS::StackName}"],
            ["Tidegate", "OldestParked", "stack", "${AWS::StackName}", {"stat": "Maximum", "yAxis": "right"}],
            ["Tidegate", "OldestWait", "stack", "${AWS::StackName}", {"stat": "Maximum", "yAxis": "right"}],
            ["Tidegate", "OldestTicket", "stack", "${AWS::StackName}", {"stat": "Maximum", "yAxis": "right"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Queue depth", "region": "${AWS::Region}", "period": 60, "stat": "Maximum", "metrics": [
            ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${MainQueue.QueueName}", {"label": "MainQueue"}],
            ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${ExpressQueue.QueueName}", {"label": "ExpressQueue"}],
            ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${StopQueue.QueueName}", {"label": "StopQueue"}],
            ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${RunQueue.QueueName}", {"label": "RunQueue"}],
            ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${StepQueue.QueueName}", {"label": "StepQueue"}],
            ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${ParkedQueue.QueueName}", {"label": "ParkedQueue"}],
            ["AWS/SQS", "ApproximateNumberOfMessagesVisible", "QueueName", "${DeadLetterQueue.QueueName}", {"label": "DeadLetterQueue"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "Faults", "region": "${AWS::Region}", "period": 60, "stat": "Sum", "metrics": [
            ["Tidegate", "SweptTickets", "stack", "${AWS::StackName}"],
            ["Tidegate", "DeadLetters", "stack", "${AWS::StackName}", {"stat": "Maximum"}],
            ["Tidegate", "Rescues", "stack", "${AWS::StackName}"],
            ["Tidegate", "BadSignatures", "stack", "${AWS::StackName}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${Ingress}", {"label": "Ingress errors"}],
            ["AWS/Lambda", "Errors", "FunctionName", "${Worker}", {"label": "Worker errors"}],
            ["AWS/Lambda", "Errors", "FunctionName", "${Sweeper}", {"label": "Sweeper errors"}],
            ["AWS/Lambda", "Errors", "FunctionName", "${Switchboard}", {"label": "Switchboard errors"}],
            ["AWS/Lambda", "Throttles", "FunctionName", "${Switchboard}", {"label": "Switchboard throttles"}],
            ["AWS/Lambda", "Throttles", "FunctionName", "${Ingress}", {"label": "Ingress throttles"}],
            ["AWS/Lambda", "Throttles", "FunctionName", "${Worker}", {"label": "Worker throttles"}],
            ["AWS/Lambda", "Throttles", "FunctionName", "${Sweeper}", {"label": "Sweeper throttles"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {"title": "The app's trouble", "region": "${AWS::Region}", "period": 60, "stat": "Maximum", "metrics": [
            ["Tidegate", "PutOff", "stack", "${AWS::StackName}", {"stat": "Sum"}],
            ["Tidegate", "WithoutConnector", "stack", "${AWS::StackName}"],
            ["Tidegate", "HeldTenants", "stack", "${AWS::StackName}"],
            ["Tidegate", "LongestHold", "stack", "${AWS::StackName}", {"yAxis": "right"}]]}},
          {"type": "log", "width": 16, "height": 6, "properties": {"title": "Busiest tenants", "region": "${AWS::Region}", "view": "table",
            "query": "SOURCE '${Logs}' | filter ispresent(status) | stats count() as deliveries, sum(FailedAnswers) as failed by tenant | sort deliveries desc | limit 20"}}
        ]}

Outputs:
  SlackUrl:
    Description: The request URL for Slack's events, commands and interactions.
    Value: !Sub "${Api.ApiEndpoint}/slack"
  LinearUrl:
    Description: The URL for Linear's webhook.
    Value: !Sub "${Api.ApiEndpoint}/linear"
  GitHubUrl:
    Value: !Sub "${Api.ApiEndpoint}/github"
  WebhookUrl:
    Value: !Sub "${Api.ApiEndpoint}/webhook"
  IngressFunction:
    Description: The CLI reads the deployed settings, tables and queues from this function's variables.
    Value: !Ref Ingress
  WorkerFunction:
    Value: !Ref Worker
  SwitchboardFunction:
    Value: !Ref Switchboard
  SweeperFunction:
    Value: !Ref Sweeper
  LogGroup:
    Value: !Ref Logs
