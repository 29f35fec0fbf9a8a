//! Cursor's two requests that wait for a user, as forms. Unanswered, a question would come back as a permission request,
//! which a rule could allow without anyone choosing.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use threadbound_core::agent::form::{self, Answers, Constraints, Field, FieldKind, Form};
use threadbound_core::agent::profile::SelectOption;

use super::elicitation::MAX_FIELDS;
use crate::acp;

pub(super) const ASK_QUESTION: &str = "cursor/ask_question";
pub(super) const CREATE_PLAN: &str = "cursor/create_plan";
const ACCEPTED: &str = "accepted";

#[derive(Deserialize)]
struct QuestionRequest {
    title: Option<String>,
    questions: Vec<Question>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Question {
    id: String,
    prompt: String,
    options: Vec<QuestionOption>,
    allow_multiple: Option<bool>,
}

#[derive(Deserialize)]
struct QuestionOption {
    id: String,
    label: String,
}

#[derive(Deserialize)]
struct PlanRequest {
    plan: String,
}

/// The form's request id starts with `method`, which selects the response. Returns `None` if `params` are invalid.
pub(super) fn parse_form(method: &str, id: &Value, params: Option<&RawValue>) -> Option<Form> {
    let (message, fields) = if method == CREATE_PLAN {
        let PlanRequest { plan } = acp::parse_raw(params)?;
        let options = [(ACCEPTED, "Accept"), ("rejected", "Reject")]
            .map(|(id, label)| QuestionOption { id: id.into(), label: label.into() });
        let question = Question {
            id: "plan".into(),
            prompt: "Accept this plan?".into(),
            options: options.into(),
            allow_multiple: None,
        };
        (plan, vec![build_field(question)])
    } else {
        let QuestionRequest { title, questions } = acp::parse_raw(params)?;
        // The response can carry only the ids of options.
        let is_answerable = questions.iter().all(|question| !question.options.is_empty());
        let questions = (is_answerable && (1..=MAX_FIELDS).contains(&questions.len())).then_some(questions)?;
        (title.unwrap_or_default(), questions.into_iter().map(build_field).collect())
    };
    Some(Form { request: format!("{method} {id}"), message, fields })
}

fn build_field(Question { id, prompt, options, allow_multiple }: Question) -> Field {
    Field {
        name: id,
        question: prompt,
        required: true,
        kind: if allow_multiple == Some(true) { FieldKind::MultiSelect } else { FieldKind::Text },
        choices: options.into_iter().map(|QuestionOption { id, label }| SelectOption { value: id, label }).collect(),
        free_text_field: None,
        constraints: Constraints::default(),
    }
}

/// Returns the JSON-RPC id and the result, or `None` unless [`parse_form`] made `request`. No `answers` decline it.
pub(super) fn build_response<'a>(request: &'a str, answers: Option<&Answers>) -> Option<(&'a str, Value)> {
    let (method, id) = request.split_once(' ')?;
    let outcome = match (method, answers) {
        (ASK_QUESTION, Some(answers)) => {
            let build_answer = |(question, value): &(String, form::Value)| match value {
                form::Value::List(options) => json!({ "questionId": question, "selectedOptionIds": options }),
                option => json!({ "questionId": question, "selectedOptionIds": [option] }),
            };
            json!({ "outcome": "answered", "answers": answers.iter().map(build_answer).collect::<Vec<_>>() })
        }
        (ASK_QUESTION, None) => json!({ "outcome": "skipped" }),
        (CREATE_PLAN, answers) => {
            let is_accepted =
                answers.into_iter().flatten().any(|(_, value)| *value == form::Value::Text(ACCEPTED.into()));
            json!({ "outcome": if is_accepted { ACCEPTED } else { "rejected" } })
        }
        _ => return None,
    };
    Some((id, json!({ "outcome": outcome })))
}

#[cfg(test)]
mod tests {
    use serde_json::value::to_raw_value;

    use super::*;

    fn parse(method: &str, params: &Value) -> Option<Form> {
        parse_form(method, &json!("a b"), Some(&to_raw_value(params).unwrap()))
    }

    #[test]
    fn questions_are_answered_with_option_ids_or_skipped() {
        let options = json!([{ "id": "ts", "label": "TypeScript" }, { "id": "rs", "label": "Rust" }]);
        let questions = json!([
            { "id": "one", "prompt": "Which?", "options": options },
            { "id": "many", "prompt": "Which others?", "options": options, "allowMultiple": true },
        ]);
        let form = parse(ASK_QUESTION, &json!({ "toolCallId": "1", "questions": questions })).unwrap();
        assert_eq!([form.fields[0].kind, form.fields[1].kind], [FieldKind::Text, FieldKind::MultiSelect]);

        let list = form::Value::List(vec!["ts".into(), "rs".into()]);
        let answers = vec![("one".into(), form::Value::Text("rs".into())), ("many".into(), list)];
        let expected_answers = json!([
            { "questionId": "one", "selectedOptionIds": ["rs"] },
            { "questionId": "many", "selectedOptionIds": ["ts", "rs"] },
        ]);
        let expected = json!({ "outcome": { "outcome": "answered", "answers": expected_answers } });
        assert_eq!(build_response(&form.request, Some(&answers)), Some((r#""a b""#, expected)));
        assert_eq!(build_response(&form.request, None).unwrap().1["outcome"]["outcome"], "skipped");
        assert_eq!(build_response(r#""a b""#, None), None);
        assert_eq!(parse(ASK_QUESTION, &json!({ "questions": [{ "id": "a", "prompt": "?", "options": [] }] })), None);
    }

    #[test]
    fn plan_is_accepted_only_by_that_choice() {
        let form = parse(CREATE_PLAN, &json!({ "plan": "Step one", "todos": [] })).unwrap();
        let get_outcome = |choice: Option<&str>| {
            let answers = choice.map(|choice| vec![("plan".into(), form::Value::Text(choice.into()))]);
            build_response(&form.request, answers.as_ref()).unwrap().1["outcome"]["outcome"].clone()
        };
        assert_eq!([Some(ACCEPTED), Some("rejected"), None].map(get_outcome), [ACCEPTED, "rejected", "rejected"]);
    }
}
