//! The names of Slack's events, as its own SDK lists them.

pub const TYPES: &str = "\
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

pub fn details(kind: &str) -> &'static str {
    match kind {
        "message" | "app_mention" => MESSAGE_SUBTYPES,
        "emoji_changed" => "add remove rename",
        "user_connection" => "connect disconnect",
        _ => "",
    }
}

/// An app's manifest names subscriptions such as `message.im`, and no event has such a type.
pub fn check(kind: &str) -> Result<(), &'static str> {
    if kind.to_ascii_lowercase().starts_with("message.") {
        return Err("is a subscription; its events' type is \"message\"");
    }
    Ok(())
}
