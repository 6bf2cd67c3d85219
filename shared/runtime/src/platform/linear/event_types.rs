//! The names of Linear's events, as its own SDK lists them.

pub const TYPES: &str = "\
    AgentSessionEvent AppUserNotification Attachment AuditEntry Comment Customer CustomerNeed \
    Cycle Document Initiative InitiativeUpdate Issue IssueLabel IssueSLA OAuthApp \
    OAuthAuthorization PermissionChange Project ProjectLabel ProjectUpdate Reaction Release \
    ReleaseNote User";

const NOTIFICATIONS: &str = "\
    agentConversationMention customerAddedAsOwner customerNeedCreated \
    customerNeedMarkedAsImportant customerNeedResolved documentAddedAsOwner \
    documentCommentMention documentCommentReaction documentContentChange documentCreated \
    documentDeleted documentMention documentMoved documentNewComment documentReminder \
    documentRemovedAsOwner documentRestored documentRoleChanged documentSharedWithYou \
    documentSubscribed documentThreadResolved documentUnsubscribed feedSummaryGenerated \
    initiativeAddedAsOwner initiativeCommentMention initiativeCommentReaction \
    initiativeDescriptionContentChange initiativeMention initiativeNewComment initiativeReminder \
    initiativeThreadResolved initiativeUpdateCommentMention initiativeUpdateCommentReaction \
    initiativeUpdateCreated initiativeUpdateMention initiativeUpdateNewComment \
    initiativeUpdatePrompt initiativeUpdateReaction issueAddedToTriage issueAddedToView \
    issueAssignedToYou issueBlocking issueCommentMention issueCommentReaction issueCreated \
    issueDue issueEmojiReaction issueMention issueNewComment issuePriorityUrgent issueReminder \
    issueReopened issueSlaBreached issueSlaHighRisk issueStatusChanged issueStatusChangedAll \
    issueSubscribed issueThreadResolved issueUnassignedFromYou issueUnblocked issueUnsubscribed \
    oauthClientApprovalCreated projectAddedAsLead projectAddedAsMember projectCommentMention \
    projectCommentReaction projectDescriptionContentChange projectMention \
    projectMilestoneCommentMention projectMilestoneCommentReaction \
    projectMilestoneDescriptionContentChange projectMilestoneMention projectMilestoneNewComment \
    projectMilestoneThreadResolved projectNewComment projectReminder projectThreadResolved \
    projectUpdateCommentMention projectUpdateCommentReaction projectUpdateCreated \
    projectUpdateMention projectUpdateNewComment projectUpdatePrompt projectUpdateReaction \
    pullRequestApproved pullRequestChangesRequested pullRequestChecksFailed \
    pullRequestCommentMention pullRequestCommented pullRequestMention \
    pullRequestRemovedFromMergeQueue pullRequestReviewRequested pullRequestReviewRerequested \
    system teamUpdateCommentMention teamUpdateCommentReaction teamUpdateCreated \
    teamUpdateMention teamUpdateNewComment teamUpdateReaction \
    triageResponsibilityIssueAddedToTriage";

pub fn details(kind: &str) -> &'static str {
    match kind {
        "AgentSessionEvent" => "created prompted",
        "AppUserNotification" => NOTIFICATIONS,
        "IssueSLA" => "set highRisk breached",
        "OAuthApp" | "OAuthAuthorization" => "revoked",
        "PermissionChange" => "teamAccessChanged",
        _ => "create update remove restore",
    }
}
