//! The names that the platforms give their events, as their own SDKs list them. They serve only to
//! catch a misspelt setting: an event whose type is not here is treated like any other.

use crate::tenant::Adapter;

const SLACK_TYPES: &str = "\
    agent_session_stopped agent_session_title_changed app_context_changed app_deleted \
    app_home_opened app_installed app_mention app_requested app_uninstalled app_uninstalled_team \
    assistant_thread_context_changed assistant_thread_started call_rejected channel_archive \
    channel_created channel_deleted channel_history_changed channel_id_changed channel_left \
    channel_rename channel_shared channel_unarchive channel_unshared dnd_updated \
    dnd_updated_user email_domain_changed emoji_changed entity_details_requested file_change \
    file_comment_deleted file_created file_deleted file_public file_shared file_unshared \
    function_executed grid_migration_finished grid_migration_started group_archive group_close \
    group_deleted group_history_changed group_left group_open group_rename group_unarchive \
    im_close im_created im_history_changed im_open invite_requested link_shared \
    member_joined_channel member_left_channel message message_metadata_deleted \
    message_metadata_posted message_metadata_updated pin_added pin_removed reaction_added \
    reaction_removed shared_channel_invite_accepted shared_channel_invite_approved \
    shared_channel_invite_declined shared_channel_invite_received \
    shared_channel_invite_requested star_added star_removed subteam_created \
    subteam_members_changed subteam_self_added subteam_self_removed subteam_updated \
    team_access_granted team_access_revoked team_domain_change team_join team_rename \
    tokens_revoked user_change user_connection user_connection_status_requested \
    user_huddle_changed user_profile_changed user_status_changed workflow_deleted \
    workflow_published workflow_step_deleted workflow_step_execute workflow_unpublished";

const MESSAGE_SUBTYPES: &str = "\
    assistant_app_thread bot_message channel_archive channel_convert_to_private \
    channel_convert_to_public channel_join channel_leave channel_name \
    channel_posting_permissions channel_purpose channel_topic channel_unarchive document_mention \
    ekm_access_denied file_share group_join group_leave huddle_thread me_message message_changed \
    message_deleted message_replied pinned_item reminder_add thread_broadcast unpinned_item";

const LINEAR_TYPES: &str = "\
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

pub fn types(adapter: Adapter) -> Vec<&'static str> {
    let names = match adapter {
        Adapter::Slack => SLACK_TYPES,
        Adapter::Linear => LINEAR_TYPES,
    };
    names.split_whitespace().collect()
}

/// The subtypes or actions of one of [`types`].
pub fn details(adapter: Adapter, kind: &str) -> Vec<&'static str> {
    let names = match (adapter, kind) {
        (Adapter::Slack, "message" | "app_mention") => MESSAGE_SUBTYPES,
        (Adapter::Slack, "emoji_changed") => "add remove rename",
        (Adapter::Slack, "user_connection") => "connect disconnect",
        (Adapter::Slack, _) => "",
        (Adapter::Linear, "AgentSessionEvent") => "created prompted",
        (Adapter::Linear, "AppUserNotification") => NOTIFICATIONS,
        (Adapter::Linear, "IssueSLA") => "set highRisk breached",
        (Adapter::Linear, "OAuthApp" | "OAuthAuthorization") => "revoked",
        (Adapter::Linear, "PermissionChange") => "teamAccessChanged",
        (Adapter::Linear, _) => "create update remove restore",
    };
    names.split_whitespace().collect()
}
