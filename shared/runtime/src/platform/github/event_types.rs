//! The names of GitHub's events and of their actions, as its OpenAPI description lists them.

pub const TYPES: &str = "\
    branch_protection_configuration branch_protection_rule check_run check_suite \
    code_scanning_alert commit_comment create custom_property custom_property_values delete \
    dependabot_alert deploy_key deployment deployment_protection_rule deployment_review \
    deployment_status discussion discussion_comment fork github_app_authorization gollum \
    installation installation_repositories installation_target issue_comment issue_dependencies \
    issues label marketplace_purchase member membership merge_group meta milestone org_block \
    organization package page_build personal_access_token_request ping project project_card \
    project_column projects_v2 projects_v2_item projects_v2_status_update public pull_request \
    pull_request_review pull_request_review_comment pull_request_review_thread push \
    registry_package release repository repository_advisory repository_dispatch \
    repository_import repository_ruleset repository_vulnerability_alert secret_scanning_alert \
    secret_scanning_alert_location secret_scanning_scan security_advisory security_and_analysis \
    sponsorship star status sub_issues team team_add watch workflow_dispatch workflow_job \
    workflow_run";

/// A line for each type that has any.
const ACTIONS: &str = "
    branch_protection_configuration: disabled enabled
    branch_protection_rule: created deleted edited
    check_run: completed created requested_action rerequested
    check_suite: completed requested rerequested
    code_scanning_alert: appeared_in_branch closed_by_user created fixed reopened \
        reopened_by_user
    commit_comment: created
    custom_property: created deleted promote_to_enterprise updated
    custom_property_values: updated
    dependabot_alert: auto_dismissed auto_reopened created dismissed fixed reintroduced \
        reopened
    deploy_key: created deleted
    deployment: created
    deployment_protection_rule: requested
    deployment_review: approved rejected requested
    deployment_status: created
    discussion: answered category_changed closed created deleted edited labeled locked pinned \
        reopened transferred unanswered unlabeled unlocked unpinned
    discussion_comment: created deleted edited
    github_app_authorization: revoked
    installation: created deleted new_permissions_accepted suspend unsuspend
    installation_repositories: added removed
    installation_target: renamed
    issue_comment: created deleted edited
    issue_dependencies: blocked_by_added blocked_by_removed blocking_added blocking_removed
    issues: assigned closed deleted demilestoned edited labeled locked milestoned opened \
        pinned reopened transferred typed unassigned unlabeled unlocked unpinned untyped
    label: created deleted edited
    marketplace_purchase: cancelled changed pending_change pending_change_cancelled purchased
    member: added edited removed
    membership: added removed
    merge_group: checks_requested destroyed
    meta: deleted
    milestone: closed created deleted edited opened
    org_block: blocked unblocked
    organization: deleted member_added member_invited member_removed renamed
    package: published updated
    personal_access_token_request: approved cancelled created denied
    project: closed created deleted edited reopened
    project_card: converted created deleted edited moved
    project_column: created deleted edited moved
    projects_v2: closed created deleted edited reopened
    projects_v2_item: archived converted created deleted edited reordered restored
    projects_v2_status_update: created deleted edited
    pull_request: assigned auto_merge_disabled auto_merge_enabled closed converted_to_draft \
        demilestoned dequeued edited enqueued labeled locked milestoned opened \
        ready_for_review reopened review_request_removed review_requested synchronize \
        unassigned unlabeled unlocked
    pull_request_review: dismissed edited submitted
    pull_request_review_comment: created deleted edited
    pull_request_review_thread: resolved unresolved
    registry_package: published updated
    release: created deleted edited prereleased published released unpublished
    repository: archived created deleted edited privatized publicized renamed transferred \
        unarchived
    repository_advisory: published reported
    repository_ruleset: created deleted edited
    repository_vulnerability_alert: create dismiss reopen resolve
    secret_scanning_alert: assigned created publicly_leaked reopened resolved unassigned \
        validated
    secret_scanning_alert_location: created
    secret_scanning_scan: completed
    security_advisory: published updated withdrawn
    sponsorship: cancelled created edited pending_cancellation pending_tier_change \
        tier_changed
    star: created deleted
    sub_issues: parent_issue_added parent_issue_removed sub_issue_added sub_issue_removed
    team: added_to_repository created deleted edited removed_from_repository
    watch: started
    workflow_job: completed in_progress queued waiting
    workflow_run: completed in_progress requested
";

pub fn actions(kind: &str) -> &'static str {
    let listed = ACTIONS.lines().find_map(|line| line.trim().strip_prefix(kind)?.strip_prefix(':'));
    listed.unwrap_or_default()
}
