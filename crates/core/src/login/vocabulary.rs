//! The words from which web applications build the names of their actions.
//!
//! A name is compared in lower case and without separators, so `sign_out`, `SignOut` and `sign-out` are equal. It is
//! an action only if it consists of one verb and of [`FILLERS`]. The slug of an article has other words too.

use std::sync::LazyLock;

use regex::Regex;

use crate::model::login::AccountAction;

const LOGOUT_VERBS: &str = "log(?:me)?(?:out|off)|sign(?:me)?(?:out|off)|(?:end|destroy|kill|close|clear)session\
    |session(?:end|destroy|kill|close)|deauth(?:enticate)?|reauth|abmelden|abmeldung|ausloggen|(?:se)?d[eé]connecter\
    |d[eé]connexion|cerrarsesi[oó]n|desconectar|salir|sair|esci|disconnetti|uitloggen|afmelden|wyloguj(?:się)?\
    |logg?a?u[td]|kirjauduulos|odhl[aá]sit(?:se)?|kijelentkez[eé]s|cikis|çıkış|keluar|v[yi]k?hod|выход|выйти|вийти\
    |ログアウト|退出(?:登录)?|注销|登出|로그아웃";
/// Verbs that are rarely the name of a page.
const COMMAND_VERBS: &str = "delete|del|remove|destroy|erase|purge|wipe|(?:un)?trash|unsubscribe|(?:de)?activate\
    |disable|enable|revoke|reset|regenerate|cancel|terminate|(?:un)?approve|reject|unban|unblock|unfollow|unwatch\
    |unlike|unlink|unpublish|disconnect|toggle|rollback|revert|impersonate|switch(?:to)?user|upvote|downvote\
    |mark(?:all)?(?:as)?(?:un)?read|add(?:item)?to(?:cart|basket|wishlist)|(?:empty|clear|close)(?:my)?(?:cart|basket|account)\
    |exit|quit|l[oö]e?schen|entfernen|supprimer|eliminar|borrar|excluir|verwijderen|удалить|削除|删除";
/// Verbs that name an action only if they are applied to an object, as in `/posts/5/like` or `action=watch`.
const OBJECT_VERBS: &str = "subscribe|follow|watch|like|vote|ban|block|(?:un)?lock|close|clear|empty|publish|restore\
    |accept|decline|confirm|join|leave|dismiss|hide|(?:un)?pin|(?:un)?star|(?:un)?flag|favou?rite|spam|suspend|duplicate\
    |pay|refund|send|resend|restart|reboot|shutdown|stop|(?:un)?install";
const FILLERS: &str = "do|go|my|me|now|all|everywhere|j|wp|api|ajax|app|action|handler|servlet|controller|process|perform\
    |force|global|single|secure|spring|security|sso|saml2?|oidc|oauth2?|cas|auth|admin|member|customer|client|other\
    |(?:user|account|profile|session|device|item|post|comment|message|file|order|cart|subscription|token|key|password)s?";

static LOGOUT: LazyLock<Option<Regex>> = LazyLock::new(|| compile_name(LOGOUT_VERBS));
static COMMAND: LazyLock<Option<Regex>> = LazyLock::new(|| compile_name(COMMAND_VERBS));
static OBJECT_COMMAND: LazyLock<Option<Regex>> = LazyLock::new(|| compile_name(OBJECT_VERBS));
/// `deleteinvoice` and the like, where no separator shows the end of the verb.
static COMPOUND: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new("^(?:delete|remove|destroy|cancel|unsubscribe)[^dl]|(?:delete|remove|log(?:out|off)|signout)$").ok()
});

fn compile_name(verbs: &str) -> Option<Regex> {
    Regex::new(&format!("^(?:{FILLERS})*(?:{verbs})(?:{FILLERS})*[0-9]?$")).ok()
}

fn is_match(regex: &Option<Regex>, name: &str) -> bool {
    regex.as_ref().is_some_and(|regex| regex.is_match(name))
}

/// Returns `name` in lower case and without separators.
pub(super) fn squash_name(name: &str) -> String {
    name.chars().filter(|character| character.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Classifies a `name` that may as well be the slug or the title of a page.
pub(super) fn classify_name(name: &str) -> Option<AccountAction> {
    let name = squash_name(name);
    if is_match(&LOGOUT, &name) {
        Some(AccountAction::Logout)
    } else {
        is_match(&COMMAND, &name).then_some(AccountAction::Command)
    }
}

/// Classifies a `name` whose position shows that it selects an operation. Its object may be any word.
pub(super) fn classify_operation(name: &str) -> Option<AccountAction> {
    let words: Vec<_> = name.split(|character: char| !character.is_alphanumeric()).collect();
    classify_name(name).or_else(|| match words[..] {
        [first, last] | [first, _, last] => classify_name(first).or_else(|| classify_name(last)),
        [word] => is_match(&COMPOUND, &squash_name(word)).then_some(AccountAction::Command),
        _ => None,
    })
}

pub(super) fn is_object_verb(name: &str) -> bool {
    is_match(&OBJECT_COMMAND, &squash_name(name))
}

/// Whether `name` is a word of the space-separated `list`, in any letter case.
pub(super) fn is_listed(list: &str, name: &str) -> bool {
    list.split(' ').any(|known| known.eq_ignore_ascii_case(name))
}
