//! Knows the words for a password, a secret, a key, a PIN and a token in the main languages.
//!
//! Each is listed in its own spelling, and is also matched without its accents, in any case, and
//! with its words joined in any style.

use std::sync::LazyLock;

use foldhash::HashMap;

use crate::name_style::name_words;

/// These mean a credential even at the end of a longer word, as in `Benutzerpasswort`.
const COMPOUNDING: &str = "password,passwd,passwort,kennwort,geheimzahl,geheimnummer,zugangscode,\
    sicherheitscode,api schlüssel,api schluessel,zugangsschlüssel,zugangsschluessel,\
    zugriffsschlüssel,zugriffsschluessel,geheimschlüssel,geheimer schlüssel,privater schlüssel,\
    zugangstoken,zugriffstoken,contraseña,contrasenya,contrasenia,mot de passe,wachtwoord,pincode,\
    lösenord,loesenord,passord,adgangskode,kodeord,salasana,jelszó,lozinka,slaptažodis,пароль,\
    парола,κωδικός πρόσβασης";

/// These mean a credential as whole words. `senha` does, and `resenha` is a review.
const WHOLE_WORDS: &str = "senha,palavra passe,segredo,chave api,chave de api,chave secreta,\
    chave privada,chave de acesso,código de acesso,secreto,clave api,clave de api,clave secreta,\
    clave privada,clave de acceso,clave acceso,código de acceso,código de seguridad,mdp,\
    phrase de passe,clé api,clé d api,clé secrète,clé privée,clé d accès,code d accès,\
    code confidentiel,jeton d accès,parola d ordine,segreto,chiave api,chiave segreta,\
    chiave privata,geheimnis,api sleutel,toegangscode,hasło,klucz api,heslo,geslo,şifre,şifresi,\
    şifrem,api anahtarı,kata sandi,kata laluan,mật khẩu,пин,пин код,секрет,секретный ключ,\
    api ключ,ключ api,ключ доступа,db pass,db pw,user pass,admin pass,smtp pass,root pass,\
    temp pass,login pass,wifi pass,secret key,private key,client secret,\
    auth token,access token,refresh token,api token,master key,totp,door code,unlock code,\
    2fa code,factor code";

/// These mean a credential at the end of a key, but have other meanings too.
const AMBIGUOUS: &str = "clave,chave,clé,clef,chiave,schlüssel,schluessel,sleutel,klucz,anahtar,\
    jeton,parola,geheim,sekret,ключ,токен,pw,pswd,psw,psk,passwords,secrets,creds,passkey,\
    api keys,app key,hmac key,webhook key,wifi key,recovery codes,backup codes,new pass,old pass";

/// In front of an ambiguous word, these make it a keyword, as in `palabra_clave`.
const KEYWORD_QUALIFIERS: &[&str] = &[
    "mot", "mots", "palabra", "palabras", "palavra", "palavras", "parola", "parole",
];

/// These are found anywhere in a key, because their scripts do not set words apart with spaces or
/// attach endings to them.
const UNSPACED: &str = "密码,密碼,口令,密钥,密鑰,秘钥,私钥,令牌,パスワード,暗証番号,秘密鍵,\
    apiキー,シークレット,アクセストークン,비밀번호,패스워드,비밀키,كلمة المرور,كلمة السر,رمز عبور,\
    סיסמה,पासवर्ड,รหัสผ่าน";

/// What follows a label in code, in an error or in a complaint, and is no credential.
#[rustfmt::skip]
const REMARKS: &[&str] = &[
    "correct", "expired", "false", "incorrect", "int", "invalid", "missing", "nil", "no", "none",
    "not", "null", "optional", "required", "still", "str", "string", "too", "true", "undefined",
    "wrong",
];

/// Each plain letter, and the lower-case letters that are typed as it where accents are left out.
#[rustfmt::skip]
const ACCENTS: &[(char, &str)] = &[
    ('a', "àáâãäåąăậẩ"), ('c', "çćč"), ('e', "èéêëęě"), ('i', "ìíîïı"), ('l', "ł"), ('n', "ñń"),
    ('o', "òóôõöøő"), ('s', "śşšș"), ('u', "ùúûüű"), ('z', "źżž"), ('ο', "ό"), ('σ', "ς"),
];

/// The most words that a listed term has.
const MAX_TERM_WORDS: usize = 3;

/// How a key mentions a credential.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mention {
    /// The word has other meanings, or more words follow it, as in `senha_atual`.
    Possible,
    Certain,
}

#[derive(Clone, Copy, PartialEq)]
enum TermKind {
    Compounding,
    WholeWords,
    Ambiguous,
    Unspaced,
}

const LISTS: [(&str, TermKind); 4] = [
    (COMPOUNDING, TermKind::Compounding),
    (WHOLE_WORDS, TermKind::WholeWords),
    (AMBIGUOUS, TermKind::Ambiguous),
    (UNSPACED, TermKind::Unspaced),
];

/// Each term with its plain words joined.
static TERMS: LazyLock<HashMap<String, TermKind>> = LazyLock::new(|| {
    let mut terms = HashMap::default();
    for (list, kind) in LISTS {
        terms.extend(
            list.split(',')
                .map(|term| (plain_words(term).concat(), kind)),
        );
    }
    terms
});

/// The terms that may be part of a longer word.
static PARTS: LazyLock<Vec<(&str, TermKind)>> = LazyLock::new(|| {
    TERMS
        .iter()
        .filter(|(_, kind)| matches!(kind, TermKind::Compounding | TermKind::Unspaced))
        .map(|(term, &kind)| (term.as_str(), kind))
        .collect()
});

/// Returns `None` if the key has no listed word.
pub(crate) fn find_mention(key: &str) -> Option<Mention> {
    let words = plain_words(key);
    let joined = words.concat();
    let mut strongest = None;
    for &(term, kind) in PARTS.iter() {
        if joined.ends_with(term) {
            return Some(Mention::Certain);
        }
        if kind == TermKind::Unspaced && !joined.is_ascii() && joined.contains(term) {
            strongest = Some(Mention::Possible);
        }
    }

    let mut offset = 0;
    for (index, word) in words.iter().enumerate() {
        let is_keyword = index > 0 && KEYWORD_QUALIFIERS.contains(&words[index - 1].as_str());
        let mut end = offset;
        for next in words[index..].iter().take(MAX_TERM_WORDS) {
            end += next.len();
            let is_last = end == joined.len();
            let mention = match TERMS.get(&joined[offset..end]) {
                None => None,
                Some(TermKind::Ambiguous) if !is_last || is_keyword => None,
                Some(TermKind::Ambiguous) => Some(Mention::Possible),
                Some(_) if is_last => Some(Mention::Certain),
                Some(_) => Some(Mention::Possible),
            };
            strongest = strongest.max(mention);
        }
        offset += word.len();
    }
    strongest
}

/// A regular expression for the listed terms, with or without their accents. It is to be matched
/// without regard to case.
pub(crate) fn terms_pattern() -> String {
    let mut terms: Vec<&str> = LISTS.iter().flat_map(|(list, _)| list.split(',')).collect();
    // The first alternative that fits wins, and `clave secreta` must win over `clave`.
    terms.sort_by_key(|term| std::cmp::Reverse(term.len()));

    let mut pattern = String::new();
    for term in terms {
        if !pattern.is_empty() {
            pattern.push('|');
        }
        for letter in term.chars() {
            match without_accent(letter) {
                ' ' => pattern.push_str("[ _'’-]?"),
                plain if plain == letter => pattern.push(letter),
                plain => pattern.extend(['[', letter, plain, ']']),
            }
        }
    }
    pattern
}

/// True for a word such as `not` in "my password is not working".
pub(crate) fn is_remark(word: &str) -> bool {
    let word = word.trim_end_matches(['.', ',', '!', '?']);
    REMARKS
        .iter()
        .any(|remark| remark.eq_ignore_ascii_case(word))
}

/// The words of a key, in lower case and without accents.
fn plain_words(key: &str) -> Vec<String> {
    let is_combining_accent = |letter: char| ('\u{300}'..='\u{36f}').contains(&letter);
    let key = key.replace(is_combining_accent, "").replace('İ', "I");
    name_words(&key)
        .iter()
        .map(|word| {
            word.chars()
                .flat_map(char::to_lowercase)
                .map(without_accent)
                .collect()
        })
        .collect()
}

pub(crate) fn without_accent(letter: char) -> char {
    if letter.is_ascii() {
        return letter;
    }
    ACCENTS
        .iter()
        .find(|(_, accented)| accented.contains(letter))
        .map_or(letter, |&(plain, _)| plain)
}
