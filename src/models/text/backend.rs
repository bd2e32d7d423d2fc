//! Building the tokenizer that transformers builds from a model's files.
//!
//! It starts from `tokenizer.json` or from a plain vocabulary, and `tokenizer_config.json` overrules both.

use serde_json::json;
use tokenizers::decoders::wordpiece::WordPiece as WordPieceDecoder;
use tokenizers::models::bpe::{BPE, Vocab};
use tokenizers::models::wordpiece::WordPiece;
use tokenizers::normalizers::{BertNormalizer, Lowercase, Sequence};
use tokenizers::pre_tokenizers;
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::pre_tokenizers::metaspace::{Metaspace, PrependScheme};
use tokenizers::pre_tokenizers::whitespace::WhitespaceSplit;
use tokenizers::processors::bert::BertProcessing;
use tokenizers::processors::roberta::RobertaProcessing;
use tokenizers::processors::template::{SpecialToken, TemplateProcessing};
use tokenizers::{NormalizerWrapper, PreTokenizerWrapper, Tokenizer, TruncationDirection};

use super::added_tokens;
use crate::error::{Error, Result};
use crate::models::files::config::Config;
use crate::models::files::side_files::{
    BYTE_PAIRS, MERGES, SENTENCE_CONFIG, SPECIAL_TOKENS, SideFiles, TOKENIZER, TOKENIZER_CONFIG,
    WORD_PIECES,
};
use crate::models::length::TOKENIZER_ARGUMENTS;

const CLASS: &str = "tokenizer_class";
const SIDES: [(&str, TruncationDirection); 2] =
    [("right", TruncationDirection::Right), ("left", TruncationDirection::Left)];

const ROBERTA_TOKENS: [(&str, &str); 6] = [
    ("bos_token", "<s>"),
    ("cls_token", "<s>"),
    ("eos_token", "</s>"),
    ("sep_token", "</s>"),
    ("pad_token", "<pad>"),
    ("mask_token", "<mask>"),
];

/// The tokenizer classes of transformers that have settings of their own.
#[derive(Clone, Copy, PartialEq)]
enum Class {
    Bert,
    MpNet,
    Gpt2,
    Roberta,
    XlmRoberta,
    /// Any other class takes `tokenizer.json` as it is.
    Other,
}

impl Class {
    fn of(settings: &Config, model: &Config) -> Result<Self> {
        let named = settings.get::<String>(CLASS)?.or(model.get(CLASS)?);
        let name = named.or(model.get("model_type")?).unwrap_or_default();
        Ok(match name.trim_end_matches("Fast") {
            "bert" | "BertTokenizer" | "ElectraTokenizer" => Self::Bert,
            "distilbert" | "DistilBertTokenizer" => Self::Bert,
            "mpnet" | "MPNetTokenizer" => Self::MpNet,
            "roberta" | "RobertaTokenizer" => Self::Roberta,
            "xlm-roberta" | "XLMRobertaTokenizer" => Self::XlmRoberta,
            "gpt2" | "GPT2Tokenizer" => Self::Gpt2,
            _ => Self::Other,
        })
    }

    /// Returns the settings that the class has unless a file gives others.
    fn defaults(self) -> serde_json::Value {
        let end = "<|endoftext|>";
        let with_roberta_tokens = |mut settings: serde_json::Value| {
            for (role, token) in ROBERTA_TOKENS {
                settings[role] = token.into();
            }
            settings
        };
        match self {
            Self::Bert => json!({
                "do_lower_case": true,
                "tokenize_chinese_chars": true,
                "unk_token": "[UNK]",
                "sep_token": "[SEP]",
                "pad_token": "[PAD]",
                "cls_token": "[CLS]",
                "mask_token": "[MASK]",
            }),
            Self::Gpt2 => {
                json!({"add_prefix_space": false, "unk_token": end, "bos_token": end, "eos_token": end})
            }
            Self::MpNet => with_roberta_tokens(
                json!({"do_lower_case": true, "tokenize_chinese_chars": true, "unk_token": "[UNK]"}),
            ),
            Self::Roberta => {
                with_roberta_tokens(json!({"add_prefix_space": false, "unk_token": "<unk>"}))
            }
            Self::XlmRoberta => with_roberta_tokens(json!({"unk_token": "<unk>"})),
            Self::Other => json!({}),
        }
    }
}

/// A tokenizer of the `tokenizers` crate, which neither pads nor cuts, and how it is to be used.
#[derive(Clone)]
pub(super) struct Backend {
    pub tokenizer: Tokenizer,
    /// The end at which a text that is too long loses its tokens.
    pub cut_side: TruncationDirection,
    pub gives_token_types: bool,
    /// `tokenizer_config.json`, with what other files and the class add to it.
    #[cfg(feature = "chat")]
    pub settings: Config,
}

impl Backend {
    pub fn new(model: &Config, files: &SideFiles, takes_types: bool) -> Result<Self> {
        let mut settings = read_settings(files)?;
        let class = Class::of(&settings, model)?;
        // A `tokenizer.json` knows better than the defaults of a class that nothing names.
        if settings.has(CLASS) || !files.has(TOKENIZER) {
            settings.fill_in(class.defaults());
        }
        let mut tokenizer = read_vocabulary(class, &settings, files)?;
        let saved_side = tokenizer.get_truncation().map(|truncation| truncation.direction);
        // The file records how its last user padded and cut texts, which transformers resets too.
        tokenizer
            .with_padding(None)
            .with_truncation(None)
            .map_err(|cause| settings.wrong(cause))?;

        let added = added_tokens::missing(&tokenizer, &settings, files)?;
        tokenizer.add_tokens(added).map_err(|cause| settings.wrong(cause))?;
        tokenizer.set_encode_special_tokens(settings.get("split_special_tokens")?.unwrap_or(false));
        match class {
            Class::Bert | Class::MpNet => configure_normalizer(&mut tokenizer, &settings)?,
            Class::Gpt2 | Class::Roberta => configure_prefix_space(&mut tokenizer, &settings)?,
            Class::XlmRoberta => split_at_whitespace(&mut tokenizer, &settings)?,
            Class::Other => {}
        }
        add_cls_and_sep(&mut tokenizer, class, &settings)?;
        if class == Class::Gpt2 && !files.has(TOKENIZER) {
            add_bos_and_eos(&mut tokenizer, &settings)?;
        }
        if files.config(SENTENCE_CONFIG)?.get("do_lower_case")? == Some(true) {
            let steps = [Lowercase.into()].into_iter().chain(tokenizer.get_normalizer().cloned());
            let lowering = Sequence::new(steps.collect());
            tokenizer.with_normalizer(Some(lowering)).map_err(|cause| settings.wrong(cause))?;
        }

        let inputs: Option<Vec<String>> = settings.get("model_input_names")?;
        Ok(Self {
            tokenizer,
            cut_side: settings
                .choice("truncation_side", &SIDES)?
                .or(saved_side)
                .unwrap_or_default(),
            gives_token_types: takes_types
                && inputs.is_none_or(|names| names.iter().any(|name| name == "token_type_ids")),
            #[cfg(feature = "chat")]
            settings,
        })
    }
}

/// Returns `tokenizer_config.json`, with what other files put in place of its settings.
fn read_settings(files: &SideFiles) -> Result<Config> {
    let mut settings = files.config(TOKENIZER_CONFIG)?;
    if !settings.has(added_tokens::BY_ID) {
        settings.overlay(files.config(SPECIAL_TOKENS)?);
    }
    let sentences = files.config(SENTENCE_CONFIG)?;
    sentences.only("processing_kwargs", json!({}))?;
    sentences.only("tokenizer_name_or_path", json!(null))?;
    for key in TOKENIZER_ARGUMENTS {
        settings.overlay(sentences.section(key)?);
    }
    Ok(settings)
}

fn read_vocabulary(class: Class, settings: &Config, files: &SideFiles) -> Result<Tokenizer> {
    let needed = |name: &str| {
        let problem =
            format!("there is neither this file nor {name}, so the model has no tokenizer");
        files.text(name)?.ok_or_else(|| Error::format(files.path(TOKENIZER).display(), problem))
    };
    let damaged =
        |name: &'static str| move |cause| Error::format(files.path(name).display(), cause);
    match (files.text(TOKENIZER)?, class) {
        (Some(json), _) => json.parse().map_err(damaged(TOKENIZER)),
        (None, Class::Bert | Class::MpNet) => {
            let unknown = added_tokens::of_role(settings, "unk_token")?.unwrap_or_default();
            word_pieces(needed(WORD_PIECES)?, unknown).map_err(damaged(WORD_PIECES))
        }
        (None, Class::Gpt2 | Class::Roberta) => {
            let vocabulary = serde_json::from_str(needed(BYTE_PAIRS)?)
                .map_err(|cause| damaged(BYTE_PAIRS)(cause.into()))?;
            byte_pairs(vocabulary, needed(MERGES)?).map_err(damaged(MERGES))
        }
        (None, Class::XlmRoberta | Class::Other) => {
            let found = settings.get::<String>(CLASS)?.unwrap_or("another".to_owned());
            let known = format!(
                "BertTokenizer, MPNetTokenizer, GPT2Tokenizer and RobertaTokenizer where there is no {TOKENIZER}"
            );
            Err(settings.not_implemented(CLASS, found, &known))
        }
    }
}

/// Makes BERT's tokenizer from a file in which each token's line is its id.
fn word_pieces(lines: &str, unknown: String) -> tokenizers::Result<Tokenizer> {
    let vocabulary: Vocab = lines.lines().map(|line| line.trim_end().to_owned()).zip(0..).collect();
    if !vocabulary.contains_key(&unknown) {
        return Err(format!("expected a token on each line, and {unknown} among them").into());
    }
    let mut tokenizer =
        Tokenizer::new(WordPiece::builder().vocab(vocabulary).unk_token(unknown).build()?);
    tokenizer.with_normalizer(Some(BertNormalizer::default()))?;
    tokenizer.with_pre_tokenizer(Some(BertPreTokenizer));
    tokenizer.with_decoder(Some(WordPieceDecoder::default()));
    Ok(tokenizer)
}

/// Makes GPT-2's tokenizer from its vocabulary, and a file with two tokens to merge on each line.
fn byte_pairs(vocabulary: Vocab, lines: &str) -> tokenizers::Result<Tokenizer> {
    let mut merges = Vec::new();
    for (line, number) in lines.lines().zip(1..) {
        if line.is_empty() || line.starts_with("#version") {
            continue;
        }
        let (first, second) =
            line.split_once(' ').ok_or_else(|| format!("expected two tokens on line {number}"))?;
        // The library panics on a merge that is longer than every token.
        if !vocabulary.contains_key(&format!("{first}{second}")) {
            return Err(format!("line {number} makes a token that {BYTE_PAIRS} lacks").into());
        }
        merges.push((first.to_owned(), second.to_owned()));
    }
    let mut tokenizer =
        Tokenizer::new(BPE::builder().vocab_and_merges(vocabulary, merges).build()?);
    tokenizer.with_pre_tokenizer(Some(ByteLevel::default()));
    tokenizer.with_decoder(Some(ByteLevel::default()));
    Ok(tokenizer)
}

/// Returns the text and the id of the token that has a role, if the settings name one.
fn token_of_role(
    tokenizer: &Tokenizer,
    settings: &Config,
    role: &str,
) -> Result<Option<(String, u32)>> {
    let text = added_tokens::of_role(settings, role)?;
    Ok(text.and_then(|text| tokenizer.token_to_id(&text).map(|id| (text, id))))
}

/// Applies the settings of BERT's normalizer, if the tokenizer has that one.
fn configure_normalizer(tokenizer: &mut Tokenizer, settings: &Config) -> Result<()> {
    let Some(&NormalizerWrapper::BertNormalizer(mut normalizer)) = tokenizer.get_normalizer()
    else {
        return Ok(());
    };
    normalizer.lowercase = settings.get("do_lower_case")?.unwrap_or(normalizer.lowercase);
    normalizer.strip_accents = settings.get("strip_accents")?.or(normalizer.strip_accents);
    normalizer.handle_chinese_chars =
        settings.get("tokenize_chinese_chars")?.unwrap_or(normalizer.handle_chinese_chars);
    tokenizer.with_normalizer(Some(normalizer)).map_err(|cause| settings.wrong(cause))?;
    Ok(())
}

/// Puts the class's own tokens around each text, and between the two of a pair.
fn add_cls_and_sep(tokenizer: &mut Tokenizer, class: Class, settings: &Config) -> Result<()> {
    let first = token_of_role(tokenizer, settings, "cls_token")?;
    let separator = token_of_role(tokenizer, settings, "sep_token")?;
    let (Some(first), Some(separator)) = (first, separator) else { return Ok(()) };
    let has_bert_normalizer =
        matches!(tokenizer.get_normalizer(), Some(NormalizerWrapper::BertNormalizer(_)));
    match class {
        Class::Bert if has_bert_normalizer => {
            tokenizer.with_post_processor(Some(BertProcessing::new(separator, first)));
        }
        Class::MpNet | Class::Roberta => {
            let processor = RobertaProcessing::new(separator, first)
                .trim_offsets(settings.get("trim_offsets")?.unwrap_or(true))
                .add_prefix_space(settings.get("add_prefix_space")?.unwrap_or(false));
            tokenizer.with_post_processor(Some(processor));
        }
        _ => {}
    }
    Ok(())
}

/// Splits texts as SentencePiece does, to which a run of whitespace is one space.
fn split_at_whitespace(tokenizer: &mut Tokenizer, settings: &Config) -> Result<()> {
    let adds_space = settings.get("add_prefix_space")?.unwrap_or(true);
    let scheme = if adds_space { PrependScheme::Always } else { PrependScheme::Never };
    let steps = vec![WhitespaceSplit.into(), Metaspace::new('▁', scheme, true).into()];
    tokenizer.with_pre_tokenizer(Some(pre_tokenizers::sequence::Sequence::new(steps)));
    Ok(())
}

fn configure_prefix_space(tokenizer: &mut Tokenizer, settings: &Config) -> Result<()> {
    if let Some(&PreTokenizerWrapper::ByteLevel(bytes)) = tokenizer.get_pre_tokenizer()
        && let Some(adds_space) = settings.get("add_prefix_space")?
    {
        tokenizer.with_pre_tokenizer(Some(bytes.add_prefix_space(adds_space)));
    }
    Ok(())
}

/// Puts the tokens around each text that `add_bos_token` and `add_eos_token` ask for.
fn add_bos_and_eos(tokenizer: &mut Tokenizer, settings: &Config) -> Result<()> {
    let mut special = Vec::new();
    let mut piece = |role: &'static str| -> Result<Option<&str>> {
        let is_wanted = settings.get(&format!("add_{role}"))? == Some(true);
        let Some((text, id)) = token_of_role(tokenizer, settings, role)?.filter(|_| is_wanted)
        else {
            return Ok(None);
        };
        special
            .push(SpecialToken::new(role.to_owned(), vec![id], vec![text]).map_err(Error::Other)?);
        Ok(Some(role))
    };
    let start = piece("bos_token")?;
    let end = piece("eos_token")?;
    let around = |text| Vec::from_iter([start, Some(text), end].into_iter().flatten());
    let mut template = TemplateProcessing::builder();
    template.try_single(around("$A")).map_err(Error::other)?;
    template.try_pair([around("$A"), around("$B")].concat()).map_err(Error::other)?;
    let template = template.special_tokens(special).build().map_err(Error::other)?;
    tokenizer.with_post_processor(Some(template));
    Ok(())
}
