//! The words by which a summary is told from a refusal or a chat message, in several languages.

use std::sync::LazyLock;

use crate::summarize::phrases::{Phrases, Words, phrases};

phrases! {
    /// An apology, or the writer's own unwillingness. "The assistant could not" is a report.
    pub(super) REFUSAL = "i m sorry, i am sorry, so sorry, sorry but, sorry i, sorry that is, \
        i apologi*, my apologies, apologies, i can t, i cannot, i can not, \
        i won t, i will not, i m unable, i am unable, i m not able, i am not able, i m afraid, \
        i am afraid, i must decline, i have to decline, i ll have to, i decline, i refuse, \
        i must refuse, i m not going to, i am not going to, i m not comfortable, i m not allowed, \
        i am not allowed, i m not permitted, i don t feel comfortable, i d rather not, \
        i don t have access, i do not have access, i don t see, i do not see, not something i, \
        as an ai, as a language model, we cannot help, we can t help, can t help with, \
        cannot help with, cannot assist, can t assist, cannot comply, unable to comply, \
        unable to assist, unable to help, unable to summari*, cannot summari*, can t summari*, \
        cannot be summari*, can t be summari*, could not be summari*, nothing to summari*, \
        no summary, summary unavailable, summary not available, summary is not, summary cannot, \
        summary can t, summary could not, no conversation, please provide, request violates, \
        conversation violates, content violates, request was blocked, request was flagged, \
        request denied, request refused, request cannot be, my guidelines, \
        tut mir leid, entschuldigung, ich kann nicht, ich kann kein*, ich kann dies*, ich kann das, \
        ich kann dabei, ich kann leider, kann ich nicht, kann ich leider, kann ich dies*, \
        lo siento, lo lamento, disculpa, no puedo, no me es posible, \
        désolé*, je ne peux, je ne suis pas en mesure, je regrette, \
        desculpe, sinto muito, não posso, não consigo, mi dispiace, non posso, \
        spijt me, ik kan niet, ik kan geen, ik kan dit, kan ik niet, \
        jag kan inte, jag kan tyvärr, kan jag inte, jeg kan ikke, kan jeg ikke, beklager, \
        valitettavasti en, en voi, pahoittel*, przepraszam, przykro mi, nie mogę, omlouvám se, \
        nemohu, nemůžu, sajnálom, nem tudok, îmi pare rău, nu pot, λυπάμαι, δεν μπορώ, \
        üzgünüm, olamam, edemem, özetleyemem, извините, простите, не могу, не смогу, вибачте, \
        не можу, آسف, عذرا, أعتذر, لا أستطيع, لا يمكنني, متأسفم, نمی توانم, מצטער*, לא יכול, \
        क्षमा करें, माफ़ कीजिए, मुझे खेद, नहीं कर सकता, नहीं कर सकती, maaf, saya tidak bisa, \
        saya tidak dapat, xin lỗi, tôi không thể, ขออภัย, ขอโทษ, ฉันไม่สามารถ, \
        抱歉, 对不起, 對不起, 我无法, 我無法, 我不能, 无法总结, 無法總結, 无法协助, \
        申し訳, すみません, ごめん, 要約できません, お手伝いでき, お答えでき, できかね, しかねます, \
        することはできません, 죄송*, 미안*, 드릴 수 없*, 요약할 수 없*";
    /// How a chat message opens.
    pub(super) CHAT_OPENING = "sure, certainly, of course, absolutely, okay, ok, yes, got it, \
        understood, noted, hello, hi, hey, thanks, thank you, sorry, great, perfect, excellent, \
        good question, good point, sounds good, no problem, happy to, glad to, alright, now, \
        gerne, gern, danke, klar, natürlich, gracias, claro, por supuesto, merci, bien sûr, \
        d accord, obrigad*, grazie, certo, certamente, bedankt, graag, natuurlijk, dziękuję, \
        oczywiście, спасибо, конечно, хорошо, 好的, 当然, 谢谢, はい, もちろん, ありがとう, 承知, \
        네, 물론*, 감사합니다";
    /// An "I" that is no person.
    pub(super) ABBREVIATION = "i e, i o";
    /// How a text speaks about a conversation, and not in it.
    pub(super) REPORT = "the user, user s, user asked, user wants, user requested, user said, \
        the assistant, assistant s, participants, discuss*, talked, chatted, asked, agreed, \
        decided, requested, conversation covered, conversation covers, conversation was about, \
        conversation is about, conversation focus*, conversation about, in this conversation, \
        talk about, you asked, you wanted, you told, you said, i asked, i was asked, i helped, \
        i explained, i suggested, we discussed, we talked, we agreed, we decided, we planned, \
        we covered, we worked, we were, we have been, we ve been, \
        gespräch über, gespräch drehte, gespräch ging, conversación trat*, conversación giró, \
        conversation port*, conversation concern*, conversa trat*, conversazione riguard*, \
        gesprek ging, разговор шёл, разговор шел, речь шла, \
        nutzer*, benutzer*, besproch*, besprach*, fragte, ging es um, usuari*, usuári*, preguntó, \
        habló, hablaron, utilisat*, discuté, demandé, utilizador*, perguntou, conversaram, utente, \
        chiesto, parlato, gebruiker*, användar*, bruger*, bruker*, käyttäj*, użytkowni*, uživatel*, \
        používateľ*, felhasználó*, utilizator*, korisni*, χρήστη*, kullanıcı*, пользовател*, \
        обсужда*, обсуди*, користувач*, обговор*, потребител*, المستخدم*, کاربر*, המשתמש*, \
        उपयोगकर्ता, चर्चा, ব্যবহারকারী*, பயனர்*, pengguna, membahas, mtumiaji, người dùng, \
        thảo luận, ผู้ใช้, 用户, 用戶, 使用者, 讨论, 討論, ユーザー, 話し合, 사용자*, 논의*";
    /// A report may also open so.
    pub(super) REPORT_OPENING = "they, user, summary, a summary, the summary, recap, earlier, \
        previously, so far";
    /// The name of the task.
    pub(super) SUMMARY = "summar*, recap, zusammenfass*, zusammenzufass*, resum*, résum*, \
        riassu*, riepilog*, samenvat*, sammanfatt*, podsumow*, özet*, резюме, сводк*, краткое, \
        ملخص, تلخيص, सारांश, ringkas*, tóm tắt, สรุป, 总结, 總結, 摘要, 要約, まとめ, 요약*";
    /// The titles of an English summary's sections.
    pub(super) SECTION = "goal*, progress, decisions, key decisions, constraints, next steps, \
        context, key context, critical context, open, pending, summary, status, current state, \
        request*, original request, topics, key points, key facts";
}

/// For each language, its commonest words, and then those with which a writer speaks as a party to
/// the chat. The first is English.
const LANGUAGES: [[&str; 2]; 12] = [
    [
        "the, and, of, to, is, are, was, were, that, with, for, it, this, in, on, a, an, be, has, \
         have, had, not, at, by, from, as, or, but, will, would, can, could, should, about, into, \
         than, then, there, their, they, them, its, his, her, she, he, which, what, when, where, \
         who, how, also, been, some, more, most, all, any, one, two, out, over, very, just, like, \
         these, those, our, we, after, before, other, each, such, only, does, did, may, many",
        "i, me, my, you, your, let s, feel free, hope this, hope that",
    ],
    [
        "der, die, das, und, ist, nicht, ein, eine, mit, den, dem, für, von, zu, auf, im, sich, wird, sind",
        "ich, mir, mich, du, dir, dich, dein*, ihnen",
    ],
    [
        "el, la, los, las, de, que, y, en, un, una, es, por, con, para, del, se, su, al",
        "yo, tú, te, tu, tus, usted, puedo, puedes, quieres, voy",
    ],
    [
        "le, la, les, de, des, du, et, est, un, une, que, pour, dans, pas, sur, au, avec, il",
        "je, j, tu, vous, votre, vos, moi",
    ],
    [
        "o, os, de, que, e, do, da, dos, em, um, uma, para, com, não, no, na, é, foi",
        "eu, você, posso, vou",
    ],
    [
        "il, la, le, di, che, e, è, un, una, per, con, non, del, della, gli, i, ha, nel, sono",
        "io, ti, tuo, tua, posso, puoi, vuoi",
    ],
    ["de, het, een, en, van, is, dat, niet, op, voor, met, zijn, te, wordt", "ik, je, jij, jouw"],
    ["w, z, na, się, nie, jest, że, do, i, oraz, dla, o", "mogę, możesz, chcesz, ci, twoj*"],
    [
        "и, в, не, на, что, с, это, по, для, как, из, к, о, был, была",
        "я, мне, ты, тебе, вы, вам, ваш*, могу, хотите, давай*",
    ],
    ["的, 了, 是, 在, 和, 这, 有, 不, 要", "我, 你, 您"],
    ["の, は, を, に, が, と, で, た, て, し", "私, あなた, ください, ましょう"],
    ["그리고, 있다, 했다, 대해, 있습니다, 합니다, 것*, 수", "제가, 저는, 드릴*, 주세요"],
];

/// One of the languages whose small words are known.
pub(super) struct Language {
    index: usize,
    common: Phrases,
    pub(super) chat: Phrases,
}

static KNOWN: LazyLock<Vec<Language>> = LazyLock::new(|| {
    let language = |(index, [common, chat]): (usize, [&str; 2])| Language {
        index,
        common: Phrases::new([common]),
        chat: Phrases::new([chat]),
    };
    LANGUAGES.into_iter().enumerate().map(language).collect()
});

impl Language {
    /// Returns the language whose small words make up most of the text, and at least an eighth.
    pub(super) fn of(words: &Words) -> Option<&'static Self> {
        let hits = |language: &Self| language.common.count(words) + language.chat.count(words);
        let counted = KNOWN.iter().rev().map(|language| (hits(language), language));
        let (hits, language) = counted.max_by_key(|(hits, _)| *hits)?;
        (hits > 0 && hits * 8 >= words.count()).then_some(language)
    }

    pub(super) fn is_english(&self) -> bool {
        self.index == 0
    }

    /// Returns the words that tell what a text is about.
    pub(super) fn topical(&self, words: &Words) -> Words {
        self.chat.remove(&self.common.remove(words))
    }
}

impl PartialEq for Language {
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index
    }
}
